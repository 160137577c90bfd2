-- expect: anomaly
CREATE TABLE t (name varchar(10));

-- @actor a
-- @actor b
SELECT atttypmod - 4 + 10 AS width FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'name' \gset
ALTER TABLE t ALTER name TYPE varchar(:width);

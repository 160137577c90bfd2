-- expect: anomaly
CREATE TABLE t (x text);
CREATE TABLE u (x text);

-- @actor a
SELECT CASE attstorage WHEN 'x' THEN 'EXTENDED' ELSE 'EXTERNAL' END AS mode FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'x' \gset
ALTER TABLE u ALTER x SET STORAGE :mode;

-- @actor b
BEGIN;
ALTER TABLE u ALTER x SET STORAGE EXTERNAL;
ALTER TABLE t ALTER x SET STORAGE EXTERNAL;
COMMIT;

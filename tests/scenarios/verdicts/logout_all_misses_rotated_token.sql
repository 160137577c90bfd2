-- expect: anomaly
CREATE TABLE tokens (value text PRIMARY KEY, uid int); INSERT INTO tokens VALUES ('t1', 1);
-- @actor a
SELECT string_agg(value, ',') AS known FROM tokens WHERE uid = 1 \gset
DELETE FROM tokens WHERE value = ANY (string_to_array(:'known', ','));
-- @actor b
UPDATE tokens SET value = 't2' WHERE uid = 1;

-- expect: anomaly
CREATE TABLE t (n int); CREATE INDEX t_v1_idx ON t (n);
-- @actor a
-- @actor b
SELECT 't_v' || (substring(indexname FROM '\d+')::int + 1) || '_idx' AS name FROM pg_indexes WHERE tablename = 't' \gset
BEGIN;
LOCK t;
SELECT indexname AS old FROM pg_indexes WHERE tablename = 't' \gset
DROP INDEX :old;
CREATE INDEX :name ON t (n);
COMMIT;

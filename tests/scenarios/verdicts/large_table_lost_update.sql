-- expect: anomaly lost_update
CREATE TABLE t (id serial PRIMARY KEY, v int);
INSERT INTO t (v) SELECT 0 FROM generate_series(1, 3000);
-- @actor a
-- @actor b
BEGIN;
SELECT v FROM t WHERE id = 7 \gset
UPDATE t SET v = :v + 1 WHERE id = 7;
COMMIT;

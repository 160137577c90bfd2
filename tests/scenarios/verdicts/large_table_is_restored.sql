-- expect: pass
CREATE TABLE t (id serial PRIMARY KEY, v int);
INSERT INTO t (v) SELECT 0 FROM generate_series(1, 3000);
-- @invariant each run starts from the setup's rows
SELECT count(*) = 3000 AND sum(v) = 8 AND count(*) FILTER (WHERE id < 0) = 2 FROM t;
-- @actor a own=1
-- @actor b own=2
BEGIN;
UPDATE t SET v = v + 1 WHERE id = 7;
INSERT INTO t (v) VALUES (3);
DELETE FROM t WHERE id = :own;
UPDATE t SET id = -id WHERE id = 1:own;
COMMIT;

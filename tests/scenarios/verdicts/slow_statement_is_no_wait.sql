-- expect: pass
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
-- @actor a
-- @actor b
BEGIN;
UPDATE t SET v = v + 1 WHERE id = 1;
SELECT pg_sleep(0.05);
COMMIT;

-- expect: pass
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
-- @actor migration
CREATE INDEX CONCURRENTLY ON t (v);
-- @actor traffic
BEGIN;
UPDATE t SET v = 1 WHERE id = 1;
COMMIT;

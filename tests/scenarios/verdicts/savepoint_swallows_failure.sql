-- expect: anomaly
CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0); CREATE TABLE l (x int);
-- @actor a
-- @actor b
BEGIN ISOLATION LEVEL REPEATABLE READ;
INSERT INTO l VALUES (1);
SAVEPOINT s;
UPDATE t SET n = n + 1;
\if :ERROR
ROLLBACK TO s;
\endif
COMMIT;

-- expect: pass
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
-- @actor a
-- @actor b
CREATE TEMP TABLE scratch AS SELECT 1 AS step;
PREPARE bump(int) AS UPDATE t SET v = v + $1 WHERE id = 1;
EXECUTE bump(1);

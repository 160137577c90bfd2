-- expect: anomaly
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0), (2, 0);
-- @actor a
-- @actor b
PREPARE step(int) AS SELECT v FROM t WHERE id = $1 + 1;
EXECUTE step(0) \gset
DEALLOCATE step;
PREPARE step(int, int) AS UPDATE t SET v = $2 WHERE id = $1;
EXECUTE step('01', :v + 1);

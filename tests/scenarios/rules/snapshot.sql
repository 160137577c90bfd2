CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
-- @actor writer
UPDATE t SET v = 1 WHERE id = 1;
-- @actor reader
SELECT v FROM t WHERE id = 1;

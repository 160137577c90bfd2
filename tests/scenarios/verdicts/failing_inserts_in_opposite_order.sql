-- expect: deadlock unique_insert
CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (9);
-- @actor a
INSERT INTO t VALUES (1), (2), (9);
-- @actor b
INSERT INTO t VALUES (2), (1), (9);

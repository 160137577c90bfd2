-- expect: deadlock unique_insert
CREATE TABLE t (id int PRIMARY KEY);
-- @actor a
INSERT INTO t VALUES (1), (2);
-- @actor b
INSERT INTO t VALUES (2), (1);

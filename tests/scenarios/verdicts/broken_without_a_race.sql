-- expect: invariant serial_order
CREATE TABLE t (v int);
-- @invariant at most one row
SELECT count(*) <= 1 FROM t;
-- @actor a
-- @actor b
INSERT INTO t VALUES (1);

CREATE TABLE t (id int PRIMARY KEY, at timestamptz);
-- @invariant the first id has the earlier time
SELECT a.at < b.at FROM t a, t b WHERE a.id = 1 AND b.id = 2;
-- @actor a id=1
-- @actor b id=2
INSERT INTO t VALUES (:id, now());

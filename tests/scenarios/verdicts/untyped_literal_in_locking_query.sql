-- expect: pass
CREATE TYPE st AS ENUM ('a', 'b');
CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0); CREATE TABLE h (id int, s st, at timestamptz);
-- @actor a
-- @actor b
INSERT INTO h (id, s, at) (SELECT id, 'a', NULL FROM t ORDER BY id FOR UPDATE);

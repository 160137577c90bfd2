-- expect: deadlock
CREATE TABLE a (id int PRIMARY KEY, n int); INSERT INTO a VALUES (1, 0), (2, 0);
-- @actor x s=1
-- @actor y s=-1
PREPARE q(int) AS SELECT FROM a ORDER BY id * $1 FOR UPDATE;
EXECUTE q(:s);

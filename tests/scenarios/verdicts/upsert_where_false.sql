-- expect: deadlock
CREATE TABLE a (id int PRIMARY KEY, n int); INSERT INTO a VALUES (1, 0), (2, 0);
-- @actor x s=1 t=2
-- @actor y s=2 t=1
INSERT INTO a VALUES (:s, 0), (:t, 0) ON CONFLICT (id) DO UPDATE SET n = excluded.n WHERE a.n IS DISTINCT FROM excluded.n;

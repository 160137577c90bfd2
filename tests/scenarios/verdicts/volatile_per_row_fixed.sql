-- expect: pass
CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 50), (2, 50); CREATE TABLE r (s int);
CREATE FUNCTION bal(k int) RETURNS int LANGUAGE sql STABLE AS 'SELECT n FROM t WHERE id = k';
-- @invariant total
SELECT s = 100 FROM r;
-- @actor a
INSERT INTO r SELECT sum(bal(g)) FROM generate_series(1, 2) g;
-- @actor b
UPDATE t SET n = n + CASE id WHEN 1 THEN 10 ELSE -10 END;

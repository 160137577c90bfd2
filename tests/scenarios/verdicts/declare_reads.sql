-- expect: invariant
CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 50), (2, 50); CREATE TABLE r (s int);
CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$DECLARE a int := (SELECT n FROM t WHERE id = 1); b int := (SELECT n FROM t WHERE id = 2); BEGIN INSERT INTO r VALUES (a + b); END$$;
-- @invariant total
SELECT s = 100 FROM r;
-- @actor a
SELECT f();
-- @actor b
UPDATE t SET n = n + CASE id WHEN 1 THEN 10 ELSE -10 END;

-- expect: anomaly
CREATE TABLE acc (id int PRIMARY KEY, n int, g int); INSERT INTO acc VALUES (1, 0, 1), (2, 0, 2);
CREATE TABLE o (id int PRIMARY KEY, n int, g int); INSERT INTO o VALUES (1, 0, 1), (2, 0, 2);
CREATE FUNCTION f(k int) RETURNS void LANGUAGE sql AS $$UPDATE acc SET n = n + 1 FROM (SELECT 1 AS k) q WHERE id = k$$;
-- @actor x
SELECT f(2);
-- @actor y
BEGIN;
SELECT n FROM acc WHERE id = 1 \gset
UPDATE acc SET n = :n + 10 WHERE id = 1;
COMMIT;

-- expect: pass
CREATE TABLE c (id int PRIMARY KEY, n int); INSERT INTO c VALUES (1, 0);
-- @actor a
-- @actor b
SELECT pg_advisory_lock(7);
BEGIN;
SELECT n FROM c WHERE id = 1 \gset
UPDATE c SET n = :n + 1 WHERE id = 1;
COMMIT;
SELECT pg_advisory_unlock(7);

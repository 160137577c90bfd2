-- expect: invariant
CREATE TABLE runs (day int);
-- @invariant ok
SELECT count(*) <= 1 FROM runs;
-- @actor a
-- @actor b
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT pg_try_advisory_xact_lock(1) AS got \gset
\if :got
INSERT INTO runs SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM runs WHERE day = 1);
\endif
COMMIT;

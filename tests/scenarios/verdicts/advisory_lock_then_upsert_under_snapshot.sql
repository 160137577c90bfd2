-- expect: error
CREATE TABLE seen (key text PRIMARY KEY, n int);

-- @actor a
BEGIN;
SELECT pg_advisory_xact_lock(3);
INSERT INTO seen VALUES ('k', 1) ON CONFLICT (key) DO UPDATE SET n = seen.n + 1;
COMMIT;

-- @actor b
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT pg_advisory_xact_lock(3);
INSERT INTO seen VALUES ('k', 1) ON CONFLICT (key) DO UPDATE SET n = seen.n + 1;
COMMIT;

-- expect: invariant
-- A commit is visible before its advisory locks are released.
CREATE TABLE batches (id int);
CREATE TABLE alerts (id int);
-- @actor loader
BEGIN;
SELECT pg_advisory_xact_lock(1);
INSERT INTO batches VALUES (1);
COMMIT;
-- @actor monitor
INSERT INTO alerts SELECT id FROM batches WHERE NOT pg_try_advisory_xact_lock(id);
-- @invariant a visible batch is unlocked
SELECT NOT EXISTS (SELECT FROM alerts);

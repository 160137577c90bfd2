-- expect: deadlock advisory_lock
-- @actor a
-- @actor b
BEGIN;
SELECT pg_advisory_xact_lock_shared(1);
SELECT pg_advisory_xact_lock(1);
COMMIT;

-- b's second try-lock fails if a is queued for the lock, although b itself holds it.
-- @actor a
BEGIN;
SELECT pg_advisory_xact_lock(1);
COMMIT;

-- @actor b
BEGIN;
SELECT pg_try_advisory_xact_lock(1);
SELECT pg_try_advisory_xact_lock_shared(1);
COMMIT;

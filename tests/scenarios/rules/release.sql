-- The probe fails only between the holder's two statements.
-- @actor holder
SELECT pg_advisory_lock(1);
SELECT pg_advisory_unlock(1);
-- @actor prober
SELECT pg_try_advisory_xact_lock(1);

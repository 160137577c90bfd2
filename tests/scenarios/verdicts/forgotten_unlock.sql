-- expect: stuck advisory_lock
-- @actor forgetful
SELECT pg_advisory_lock(7);
-- @actor tidy
SELECT pg_advisory_lock(7);
SELECT pg_advisory_unlock(7);

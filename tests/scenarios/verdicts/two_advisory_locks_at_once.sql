-- expect: deadlock advisory_lock
-- @actor a
SELECT pg_advisory_xact_lock(1), pg_advisory_xact_lock(2);
-- @actor b
SELECT pg_advisory_xact_lock(2), pg_advisory_xact_lock(1);

-- pg_locks shows the state of other sessions, which no access describes.
-- @actor holder
SELECT pg_advisory_lock(1);
SELECT pg_advisory_unlock(1);
-- @actor reader
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory';

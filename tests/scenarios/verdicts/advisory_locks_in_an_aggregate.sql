-- expect: deadlock advisory_lock
-- @actor a ids={1,2}
-- @actor b ids={2,1}
BEGIN;
SELECT count(pg_advisory_xact_lock(k)) FROM unnest(:'ids'::int[]) k;
COMMIT;

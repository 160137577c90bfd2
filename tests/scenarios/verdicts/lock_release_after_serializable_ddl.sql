-- expect: invariant
-- The commit is visible before its advisory lock is released.
CREATE TABLE tasks AS SELECT false AS is_done;
CREATE TABLE alerts (message text);
-- @actor worker
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT pg_advisory_xact_lock(1);
CREATE TABLE archive (id int);
UPDATE tasks SET is_done = true;
COMMIT;
-- @actor follower
DO $$
BEGIN
  IF (SELECT is_done FROM tasks) THEN
    IF NOT pg_try_advisory_xact_lock(1) THEN INSERT INTO alerts VALUES ('skipped'); END IF;
  END IF;
END $$;
-- @invariant no alert
SELECT count(*) = 0 FROM alerts;

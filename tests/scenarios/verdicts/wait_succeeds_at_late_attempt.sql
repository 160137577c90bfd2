-- expect: invariant
-- The counter selects a branch after the loop.
CREATE TABLE tasks AS SELECT false AS is_done;
CREATE TABLE alerts (message text);
-- @actor worker
UPDATE tasks SET is_done = true;
-- @actor waiter
DO $$
DECLARE attempt_count int := 0;
BEGIN
  WHILE attempt_count < 30 AND NOT EXISTS (SELECT FROM tasks WHERE is_done) LOOP
    attempt_count := attempt_count + 1;
    PERFORM pg_sleep(0.001);
  END LOOP;
  IF attempt_count > 15 AND attempt_count < 25 THEN INSERT INTO alerts VALUES ('slow'); END IF;
END $$;
-- @invariant no alert
SELECT count(*) = 0 FROM alerts;

-- expect: pass polls
CREATE TABLE jobs (run_at timestamptz);
CREATE FUNCTION wait_for_job() RETURNS void LANGUAGE plpgsql AS $$
DECLARE poll_time timestamptz;
BEGIN
  LOOP
    poll_time := clock_timestamp();
    EXIT WHEN EXISTS (SELECT FROM jobs WHERE run_at <= poll_time);
    PERFORM pg_sleep(0.001);
  END LOOP;
END $$;
-- @actor worker
SELECT wait_for_job();
-- @actor producer
INSERT INTO jobs VALUES ('2020-01-01');

-- expect: invariant
CREATE TABLE jobs (id int PRIMARY KEY, done boolean NOT NULL DEFAULT false);
INSERT INTO jobs VALUES (1);
CREATE TABLE sent (job int);
CREATE FUNCTION work() RETURNS void LANGUAGE plpgsql AS $$
DECLARE j int;
BEGIN
  SELECT id INTO j FROM jobs WHERE NOT done AND pg_try_advisory_xact_lock(id) LIMIT 1;
  IF FOUND THEN
    INSERT INTO sent VALUES (j);
    UPDATE jobs SET done = true WHERE id = j;
  END IF;
END $$;
-- @invariant ok
SELECT count(*) <= 1 FROM sent;
-- @actor a
-- @actor b
SELECT work();

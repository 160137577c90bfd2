-- expect: anomaly
CREATE TABLE f (n int);
INSERT INTO f VALUES (1);
CREATE TABLE sent (n int);
CREATE FUNCTION send() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF NOT pg_try_advisory_xact_lock(5) THEN
    RAISE NOTICE 'busy';
  END IF;
  IF EXISTS (SELECT FROM f) THEN
    INSERT INTO sent VALUES (1);
  END IF;
END
$$;

-- @actor a
SELECT send();

-- @actor b
SELECT pg_advisory_lock(5);
DELETE FROM f;
INSERT INTO f VALUES (1);
SELECT pg_advisory_unlock(5);

-- expect: anomaly
CREATE TABLE log (who text, value text);

-- @actor a
SELECT pg_advisory_lock(1);
SELECT pg_sleep_for('200 ms');
SELECT pg_advisory_unlock(1);

-- @actor b
DO $$
BEGIN
SET LOCAL lock_timeout = '120ms';
PERFORM pg_advisory_xact_lock(1);
INSERT INTO log VALUES ('b');
EXCEPTION WHEN lock_not_available THEN
NULL;
END
$$;

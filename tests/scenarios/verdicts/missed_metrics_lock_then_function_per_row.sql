-- expect: anomaly
CREATE TABLE log (who text, value text);
CREATE TABLE subscribers (name text); INSERT INTO subscribers VALUES ('x'); CREATE FUNCTION bill(name text) RETURNS void LANGUAGE sql AS $$ INSERT INTO log VALUES (name, 'billed') $$;
-- @actor a
BEGIN;
SELECT pg_try_advisory_xact_lock(1);
SELECT bill(name) FROM subscribers;
COMMIT;
-- @actor b
SELECT pg_advisory_lock(1);
DELETE FROM subscribers;
INSERT INTO subscribers VALUES ('x');
SELECT pg_advisory_unlock(1);

-- expect: anomaly
-- The actor goes on after its failed try-lock, so it counts as run.
CREATE TABLE invoices (id int PRIMARY KEY, state text);
INSERT INTO invoices VALUES (1, 'due');
CREATE TABLE reminders (id int);
CREATE FUNCTION remind(k int) RETURNS void STRICT LANGUAGE plpgsql AS $$ BEGIN INSERT INTO reminders VALUES (k); END $$;
-- @actor a
SELECT pg_try_advisory_lock(7);
SELECT remind(min(id)) FROM invoices WHERE state = 'due';
SELECT pg_advisory_unlock_all();
-- @actor b
SELECT pg_advisory_lock(7);
UPDATE invoices SET state = 'recalculating';
UPDATE invoices SET state = 'due';
SELECT pg_advisory_unlock(7);

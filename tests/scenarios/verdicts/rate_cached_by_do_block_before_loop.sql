-- expect: anomaly
CREATE TABLE rate (r int);
INSERT INTO rate VALUES (1);
CREATE TABLE priced (id int PRIMARY KEY, v int);
INSERT INTO priced VALUES (1, 0), (2, 0);

-- @actor a
BEGIN;
SELECT pg_advisory_xact_lock(1);
DO $$
BEGIN
PERFORM set_config('application_name', r::text, false) FROM rate;
END
$$;
UPDATE priced SET v = current_setting('application_name')::int WHERE id = 1;
COMMIT;
BEGIN;
SELECT pg_advisory_xact_lock(1);
DO $$
BEGIN
PERFORM 1 FROM rate;
END
$$;
UPDATE priced SET v = current_setting('application_name')::int WHERE id = 2;
COMMIT;

-- @actor b
BEGIN;
SELECT pg_advisory_xact_lock(1);
UPDATE rate SET r = 2;
UPDATE priced SET v = 2;
COMMIT;

-- expect: deadlock
CREATE TABLE stats (n int);
INSERT INTO stats VALUES (0);
-- @actor a
BEGIN;
SELECT pg_advisory_xact_lock(1);
SELECT floor(extract(second FROM now()))::int % 2 = 1 AS is_due \gset
\if :is_due
SELECT pg_advisory_xact_lock(2);
\endif
UPDATE stats SET n = n + 1;
COMMIT;
-- @actor b
BEGIN;
SELECT pg_advisory_xact_lock(2);
SELECT pg_advisory_xact_lock(1);
UPDATE stats SET n = n + 1;
COMMIT;

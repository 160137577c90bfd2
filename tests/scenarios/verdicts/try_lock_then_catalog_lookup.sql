-- expect: anomaly
-- The actor continues after its failed try-lock, and branches on the catalog.
CREATE TABLE alerts (message text);
CREATE VIEW due AS SELECT 1;
-- @actor reminder
SELECT pg_try_advisory_lock(7);
SELECT to_regclass('due') IS NOT NULL AS is_due \gset
\if :is_due
INSERT INTO alerts VALUES ('reminder');
\endif
SELECT pg_advisory_unlock_all();
-- @actor deployment
SELECT pg_advisory_lock(7);
DROP VIEW due;
CREATE VIEW due AS SELECT 1;
SELECT pg_advisory_unlock(7);

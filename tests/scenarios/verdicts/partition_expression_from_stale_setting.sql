-- expect: anomaly
CREATE TABLE config (width int); INSERT INTO config VALUES (10); CREATE TABLE events (id int) PARTITION BY LIST ((id / 10));
-- @actor a
-- @actor b
UPDATE config SET width = width * 10 RETURNING width \gset
BEGIN;
SELECT pg_advisory_xact_lock(1);
DROP TABLE events;
CREATE TABLE events (id int) PARTITION BY LIST ((id / :width));
COMMIT;

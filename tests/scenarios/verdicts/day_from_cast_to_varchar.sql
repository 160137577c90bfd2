-- expect: anomaly
-- The cast rounds the time to a day, and the guard drops a hit at midnight.
CREATE TABLE counters (period text, hits int);
INSERT INTO counters VALUES ('', 0);
-- @actor a
-- @actor b
BEGIN;
UPDATE counters SET hits = hits + 1, period = now()::varchar(10) WHERE period <= now()::varchar(10);
COMMIT;

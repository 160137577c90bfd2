-- expect: pass
-- The time is read under a lock that the job takes too.
CREATE TABLE hits (at timestamptz DEFAULT clock_timestamp());
CREATE TABLE rollups (until timestamptz, hit_count int);
-- @actor request
BEGIN;
INSERT INTO hits DEFAULT VALUES;
COMMIT;
-- @actor job
BEGIN;
LOCK hits IN SHARE MODE;
INSERT INTO rollups SELECT date_trunc('hour', now()), count(*) FROM hits WHERE at < date_trunc('hour', now());
COMMIT;
-- @invariant each rollup is complete
SELECT hit_count = (SELECT count(*) FROM hits WHERE at < until) FROM rollups;

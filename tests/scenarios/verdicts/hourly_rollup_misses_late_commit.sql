-- expect: invariant
-- A hit that is stamped before the hour ends commits after that hour was summed.
CREATE TABLE hits (at timestamptz DEFAULT now());
CREATE TABLE rollups (until timestamptz, hit_count int);
-- @actor request
BEGIN;
INSERT INTO hits DEFAULT VALUES;
COMMIT;
-- @actor job
INSERT INTO rollups SELECT date_trunc('hour', now()), count(*) FROM hits WHERE at < date_trunc('hour', now());
-- @invariant each rollup is complete
SELECT hit_count = (SELECT count(*) FROM hits WHERE at < until) FROM rollups;

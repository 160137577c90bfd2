-- expect: anomaly
CREATE TABLE shard_1 (x int);

-- @actor a
-- @actor b
SELECT 'shard_' || count(*) + 1 AS name FROM pg_class WHERE relname LIKE 'shard\_%' \gset
SELECT pg_advisory_lock(1);
CREATE TABLE IF NOT EXISTS :name (x int);
SELECT pg_advisory_unlock(1);

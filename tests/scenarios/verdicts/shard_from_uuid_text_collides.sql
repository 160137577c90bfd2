-- expect: invariant
CREATE TABLE c (shard text PRIMARY KEY, n int); INSERT INTO c SELECT to_hex(i), 0 FROM generate_series(0, 15) i;
-- @actor a
-- @actor b
SELECT left(gen_random_uuid()::text, 1) AS shard \gset
SELECT n FROM c WHERE shard = :'shard' \gset
UPDATE c SET n = :n + 1 WHERE shard = :'shard';
-- @invariant rule 1
SELECT sum(n) = 2 FROM c;

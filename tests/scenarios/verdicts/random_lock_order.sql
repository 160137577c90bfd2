-- expect: deadlock
CREATE TABLE shards (id int PRIMARY KEY, n int);
INSERT INTO shards VALUES (1, 0), (2, 0);

-- @actor a
-- @actor b
SELECT 1 + (random() < 0.5)::int AS first \gset
BEGIN;
UPDATE shards SET n = n + 1 WHERE id = :first;
UPDATE shards SET n = n + 1 WHERE id = 3 - :first;
COMMIT;

-- expect: error
CREATE TABLE jobs (id int PRIMARY KEY, done boolean); INSERT INTO jobs VALUES (1,false),(2,false);
-- @actor a
-- @actor b
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT id FROM jobs WHERE NOT done ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED \gset
UPDATE jobs SET done = true WHERE id = :id;
COMMIT;

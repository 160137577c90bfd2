-- expect: error
CREATE TABLE jobs (id int, done boolean) PARTITION BY LIST (done);
CREATE TABLE jobs_open PARTITION OF jobs FOR VALUES IN (false); CREATE TABLE jobs_done PARTITION OF jobs FOR VALUES IN (true);
INSERT INTO jobs VALUES (1,false),(2,false);
-- @actor a
-- @actor b
BEGIN;
SELECT id FROM jobs WHERE NOT done ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED \gset
UPDATE jobs SET done = true WHERE id = :id;
COMMIT;

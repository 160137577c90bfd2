-- expect: anomaly
CREATE TABLE jobs (id int PRIMARY KEY, state text NOT NULL, worker text, priority int);
INSERT INTO jobs VALUES (1, 'new', NULL, 1), (2, 'new', NULL, 2), (3, 'new', NULL, 3);

-- @actor a
BEGIN;
SELECT id AS first, priority AS p FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED \gset
UPDATE jobs SET state = 'running' WHERE id = :first;
COMMIT;
BEGIN;
SELECT id AS first, priority AS p FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED \gset second_
UPDATE jobs SET state = 'running' WHERE id = :second_first;
UPDATE jobs SET state = 'done', priority = :p + 1 WHERE id = :first;
COMMIT;

-- @actor b
UPDATE jobs SET priority = priority + 10 WHERE id = 1;

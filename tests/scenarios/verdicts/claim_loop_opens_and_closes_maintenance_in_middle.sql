-- expect: anomaly
CREATE TABLE jobs (id int PRIMARY KEY, state text NOT NULL, worker text, priority int);
INSERT INTO jobs VALUES (1, 'new', NULL, 1), (2, 'new', NULL, 2), (3, 'new', NULL, 3);
CREATE TABLE routes (target text); INSERT INTO routes VALUES ('old'); CREATE TABLE sent (target text);
-- @actor a
BEGIN;
SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED \gset
UPDATE jobs SET state = 'done' WHERE id = :id;
COMMIT;
DELETE FROM routes;
BEGIN;
SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED \gset
UPDATE jobs SET state = 'done' WHERE id = :id;
INSERT INTO routes VALUES ('new');
COMMIT;
-- @actor b
INSERT INTO sent SELECT target FROM routes;

-- expect: anomaly
CREATE TABLE jobs (id int PRIMARY KEY, state text NOT NULL, worker text, priority int);
INSERT INTO jobs VALUES (1, 'new', NULL, 1), (2, 'new', NULL, 2), (3, 'new', NULL, 3);
CREATE TABLE events (n int); CREATE TABLE archive (n int); INSERT INTO events VALUES (1);
-- @actor a
UPDATE jobs SET state = 'done' WHERE id = (SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
INSERT INTO archive SELECT * FROM events;
UPDATE jobs SET state = 'done' WHERE id = (SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
DELETE FROM events ;
-- @actor b
INSERT INTO events VALUES (2);

-- expect: anomaly
CREATE TABLE jobs (id int PRIMARY KEY, state text NOT NULL, worker text, priority int);
INSERT INTO jobs VALUES (1, 'new', NULL, 1), (2, 'new', NULL, 2), (3, 'new', NULL, 3);
CREATE TABLE status (busy boolean); INSERT INTO status VALUES (false); CREATE TABLE payments (n int);
-- @actor a
UPDATE status SET busy = true;
UPDATE jobs SET state = 'done' WHERE id = (SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
UPDATE jobs SET state = 'done' WHERE id = (SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
UPDATE status SET busy = false;
-- @actor b
BEGIN;
SELECT NOT busy AS is_idle FROM status FOR SHARE \gset
\if :is_idle
INSERT INTO payments VALUES (1);
\endif
COMMIT;

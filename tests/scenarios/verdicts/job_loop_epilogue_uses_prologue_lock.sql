-- expect: anomaly
CREATE TABLE jobs (id int PRIMARY KEY, state text NOT NULL, worker text, priority int);
INSERT INTO jobs VALUES (1, 'new', NULL, 1), (2, 'new', NULL, 2), (3, 'new', NULL, 3);
CREATE TABLE runs (active int);
INSERT INTO runs VALUES (0);
CREATE TABLE seen (n int);

-- @actor a
UPDATE runs SET active = 1;
UPDATE jobs SET state = 'done' WHERE id = (SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
UPDATE jobs SET state = 'done' WHERE id = (SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
UPDATE runs SET active = 0;

-- @actor b
INSERT INTO seen SELECT active FROM runs;

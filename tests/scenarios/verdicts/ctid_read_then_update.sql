-- expect: anomaly
CREATE TABLE jobs (id int PRIMARY KEY, state text NOT NULL, worker text, priority int);
INSERT INTO jobs VALUES (1, 'new', NULL, 1), (2, 'new', NULL, 2), (3, 'new', NULL, 3);

-- @actor a
UPDATE jobs SET priority = 0 WHERE id = 1;

-- @actor b
SELECT ctid FROM jobs WHERE id = 1 \gset
UPDATE jobs SET worker = 'b' WHERE ctid = :'ctid';

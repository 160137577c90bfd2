-- expect: pass
CREATE TABLE jobs (id int PRIMARY KEY, claims int NOT NULL DEFAULT 0);
INSERT INTO jobs VALUES (1), (2), (3);
-- @invariant no job is claimed twice
SELECT max(claims) = 1 FROM jobs;
-- @actor a
-- @actor b
-- @actor c
UPDATE jobs SET claims = claims + 1
WHERE id = (SELECT id FROM jobs WHERE claims = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);

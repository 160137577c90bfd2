-- expect: invariant
CREATE TABLE jobs (id int PRIMARY KEY, who text); INSERT INTO jobs VALUES (1),(2);
CREATE FUNCTION grab(w text) RETURNS void LANGUAGE sql AS $$ UPDATE jobs SET who = w WHERE id IN (SELECT id FROM jobs WHERE who IS NULL ORDER BY id FOR UPDATE SKIP LOCKED) $$;
-- @invariant ok
SELECT count(DISTINCT who) = 1 FROM jobs;
-- @actor a w=a
-- @actor b w=b
SELECT grab(:'w');

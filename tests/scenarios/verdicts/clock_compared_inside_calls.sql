-- expect: invariant
CREATE TABLE doc (id int PRIMARY KEY, n int, seen timestamp);
INSERT INTO doc VALUES (1,0,NULL);
-- @invariant ok
SELECT n = 2 FROM doc;
-- @actor a
-- @actor b
UPDATE doc SET n = n + 1, seen = timezone('utc', now()) WHERE id = 1 AND coalesce(seen, '-infinity') < timezone('utc', now());

-- expect: invariant
CREATE TABLE q (id int PRIMARY KEY, runs int); INSERT INTO q SELECT i, 0 FROM generate_series(1, 8) i;
-- @actor a
-- @actor b
SELECT id FROM q WHERE runs = 0 ORDER BY gen_random_uuid() LIMIT 1 \gset
UPDATE q SET runs = runs + 1 WHERE id = :id;
-- @invariant rule 1
SELECT max(runs) = 1 FROM q;

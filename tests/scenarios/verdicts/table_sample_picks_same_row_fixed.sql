-- expect: pass
-- The update checks the sampled prize again.
CREATE TABLE prizes (id int PRIMARY KEY, winner_count int);
INSERT INTO prizes VALUES (1, 0);
-- @actor ana
-- @actor bo
UPDATE prizes SET winner_count = winner_count + 1 WHERE winner_count = 0 AND id IN (SELECT id FROM prizes TABLESAMPLE BERNOULLI (30));
-- @invariant one winner
SELECT winner_count < 2 FROM prizes;

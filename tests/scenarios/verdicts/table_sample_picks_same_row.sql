-- expect: invariant
-- Both samples may contain the one free prize.
CREATE TABLE prizes (id int PRIMARY KEY, winner_count int);
INSERT INTO prizes VALUES (1, 0);
-- @actor ana
-- @actor bo
SELECT count(*) > 0 AS has_won FROM prizes TABLESAMPLE BERNOULLI (3) WHERE winner_count = 0 \gset
\if :has_won
UPDATE prizes SET winner_count = winner_count + 1;
\endif
-- @invariant one winner
SELECT winner_count < 2 FROM prizes;

-- expect: invariant
CREATE TABLE c (n int); INSERT INTO c VALUES (0); CREATE TABLE calls (n int);
-- @actor a
-- @actor b
SELECT hashtext(gen_random_uuid()::text) % 8 = 3 AS sampled \gset
\if :sampled
SELECT n FROM c \gset
UPDATE c SET n = :n + 1;
\else
UPDATE c SET n = n + 1;
\endif
-- @invariant rule 1
SELECT n = 2 FROM c;

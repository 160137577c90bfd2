-- expect: invariant
CREATE TABLE lease (until timestamptz); INSERT INTO lease VALUES ('2020-01-01'); CREATE TABLE c (n int, runs int); INSERT INTO c VALUES (0, 0);
-- @actor a
-- @actor b
UPDATE lease SET until = now() + interval '900 ms' WHERE until < now();
\if :ROW_COUNT
SELECT n FROM c \gset
UPDATE c SET n = :n + 1, runs = runs + 1;
UPDATE lease SET until = '2020-01-01';
\endif
-- @invariant rule 1
SELECT n = runs FROM c;

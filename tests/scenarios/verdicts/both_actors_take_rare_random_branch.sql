-- expect: invariant
CREATE TABLE reports (id serial);
-- @actor a
-- @actor b
SELECT floor(random() * 50) = 21 AS is_sampled \gset
\if :is_sampled
INSERT INTO reports SELECT WHERE NOT EXISTS (TABLE reports);
\endif
-- @invariant at most one report
SELECT count(*) <= 1 FROM reports;

-- expect: anomaly
CREATE TABLE events (id uuid DEFAULT gen_random_uuid()); CREATE TABLE counters (n int); INSERT INTO counters VALUES (0);
-- @actor a
INSERT INTO events DEFAULT VALUES RETURNING id \gset
SELECT :'id' LIKE '_7%' AS is_sampled \gset
\if :is_sampled
SELECT n FROM counters \gset
UPDATE counters SET n = :n + 1;
\endif
-- @actor b
UPDATE counters SET n = n + 1;

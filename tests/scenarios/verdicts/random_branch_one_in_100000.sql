-- expect: anomaly
-- The bounds of the branch are derived from the comparisons.
CREATE TABLE counters (total int);
INSERT INTO counters VALUES (0);
-- @actor auditor
SELECT random() AS draw \gset
SELECT :draw BETWEEN 0.4 AND 0.40001 AS is_sampled \gset
\if :is_sampled
SELECT total FROM counters \gset
UPDATE counters SET total = :total + 10;
\endif
-- @actor client
UPDATE counters SET total = total + 1;

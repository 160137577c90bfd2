-- expect: anomaly
CREATE TABLE k (n int PRIMARY KEY);
CREATE TABLE c (n int);
INSERT INTO c VALUES (0);

-- @actor a
BEGIN;
UPDATE c SET n = n + 1 RETURNING n > 5 AS big \gset
COMMIT;
\if :big
  \set step 0
\else
  \set step 100
\endif
BEGIN;
UPDATE c SET n = n + :step RETURNING n > 5 AS big \gset
COMMIT;

-- @actor b
UPDATE c SET n = n * 10 + 10;

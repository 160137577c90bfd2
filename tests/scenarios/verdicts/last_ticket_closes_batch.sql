-- expect: anomaly
CREATE SEQUENCE s;
CREATE TABLE parts (n int);
CREATE TABLE batches (total int);

-- @actor a
-- @actor b
BEGIN;
SELECT nextval('s') = 2 AS is_last \gset
INSERT INTO parts VALUES (5);
\if :is_last
  INSERT INTO batches SELECT sum(n) FROM parts;
\endif
COMMIT;

-- expect: anomaly
CREATE TABLE parts (id serial, n int);
CREATE TABLE sums (n int);

-- @actor a
-- @actor b
BEGIN;
INSERT INTO parts (n) VALUES (1);
SELECT lastval() = 2 AS is_last \gset
\if :is_last
  INSERT INTO sums SELECT sum(n) FROM parts;
\endif
COMMIT;

-- expect: invariant
CREATE TABLE d (n int);
INSERT INTO d VALUES (1);

-- @actor a
SELECT random() > 0.93 AS compacts \gset
\if :compacts
  SELECT sum(n) AS total FROM d \gset
  BEGIN;
  DELETE FROM d;
  INSERT INTO d VALUES (:total);
  COMMIT;
\endif

-- @actor b
INSERT INTO d VALUES (1);

-- @invariant rule 1
SELECT sum(n) = 2 FROM d;

-- expect: anomaly
CREATE TABLE stock (id int PRIMARY KEY, n int);
CREATE INDEX ON stock (id, n);
INSERT INTO stock VALUES (1, 1);
CREATE TABLE log (who text, value text);

-- @actor a
SELECT n > 0 AS ok FROM stock WHERE id = 1 \gset
\if :ok
  UPDATE stock SET n = n - 1 WHERE id = 1 AND sign(n) = 1;
\else
  INSERT INTO log VALUES ('a', 'backorder');
\endif

-- @actor b
UPDATE stock SET n = n - 1 WHERE id = 1;

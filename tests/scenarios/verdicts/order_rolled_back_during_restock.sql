-- expect: anomaly
CREATE TABLE stock (sku int, n int);
INSERT INTO stock VALUES (1, 5);
CREATE TABLE sales (who text);

-- @actor a
BEGIN;
INSERT INTO sales VALUES ('a');
SELECT EXISTS (SELECT FROM stock WHERE n > 0) AS ok \gset
\if :ok
  COMMIT;
\else
  ROLLBACK;
\endif

-- @actor b
DELETE FROM stock;
INSERT INTO stock VALUES (1, 9);

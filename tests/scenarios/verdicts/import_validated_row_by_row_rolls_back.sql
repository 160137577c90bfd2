-- expect: anomaly
CREATE TABLE products (id int PRIMARY KEY); INSERT INTO products SELECT generate_series(1, 70); CREATE TABLE lines (product int REFERENCES products);
CREATE TABLE cash (n int); CREATE TABLE bank (n int); INSERT INTO cash VALUES (50); INSERT INTO bank VALUES (50);
-- @actor a
BEGIN;
INSERT INTO lines SELECT generate_series(1, 70);
SELECT n AS cash FROM cash \gset
SELECT n + :cash = 100 AS ok FROM bank \gset
\if :ok
COMMIT;
\else
ROLLBACK;
\endif
-- @actor b
BEGIN;
UPDATE cash SET n = n - 5;
UPDATE bank SET n = n + 5;
COMMIT;

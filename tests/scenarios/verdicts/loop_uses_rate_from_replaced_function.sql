-- expect: anomaly
CREATE FUNCTION tax_rate() RETURNS int LANGUAGE sql RETURN 19; CREATE TABLE prices (id int PRIMARY KEY, tax int); INSERT INTO prices VALUES (1, 0), (2, 0);
-- @actor a
SELECT tax_rate() AS n \gset
BEGIN;
UPDATE prices SET tax = :n WHERE id = 1;
COMMIT;
BEGIN;
UPDATE prices SET tax = :n WHERE id = 2;
COMMIT;
-- @actor b
BEGIN;
UPDATE prices SET tax = 16 WHERE id = 2;
CREATE OR REPLACE FUNCTION tax_rate() RETURNS int LANGUAGE sql RETURN 16;
COMMIT;

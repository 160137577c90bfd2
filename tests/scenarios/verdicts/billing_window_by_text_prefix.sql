-- expect: invariant
CREATE TABLE usage (bucket text); CREATE TABLE invoices (upto text, n int); 
-- @actor a
BEGIN;
INSERT INTO usage VALUES (left(now()::text, 19));
COMMIT;
-- @actor b
INSERT INTO invoices SELECT left(now()::text, 19), count(*) FROM usage WHERE bucket < left(now()::text, 19);
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM usage WHERE bucket < upto) FROM invoices;

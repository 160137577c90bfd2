-- expect: invariant
CREATE TABLE usage (bucket timestamptz); CREATE TABLE invoices (upto timestamptz, n int); 
-- @actor a
BEGIN;
INSERT INTO usage VALUES (CURRENT_TIMESTAMP(0));
COMMIT;
-- @actor b
INSERT INTO invoices SELECT CURRENT_TIMESTAMP(0), count(*) FROM usage WHERE bucket < CURRENT_TIMESTAMP(0);
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM usage WHERE bucket < upto) FROM invoices;

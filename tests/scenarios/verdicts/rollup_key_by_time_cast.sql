-- expect: invariant
CREATE TABLE usage (bucket time(0)); CREATE TABLE invoices (upto time(0), n int);
-- @actor a
BEGIN;
INSERT INTO usage VALUES (now());
COMMIT;
-- @actor b
INSERT INTO invoices SELECT now(), count(*) FROM usage WHERE bucket < now()::time(0);
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM usage WHERE bucket < upto) FROM invoices;

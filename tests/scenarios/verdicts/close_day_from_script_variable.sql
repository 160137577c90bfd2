-- expect: invariant
CREATE TABLE log (who text, value text);
CREATE TABLE sales (period date); CREATE TABLE closings (upto date, n int);
-- @actor a
BEGIN;
SELECT now() AS t \gset
INSERT INTO sales VALUES (:'t'::date);
COMMIT;
-- @actor b
SELECT now() AS t \gset
INSERT INTO closings SELECT :'t'::date, count(*) FROM sales WHERE period < :'t'::date;
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM sales WHERE period < upto) FROM closings;

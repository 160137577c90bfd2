-- expect: invariant
CREATE TABLE log (who text, value text);
CREATE TABLE sales (period date); CREATE TABLE closings (upto date, n int);
-- @actor a
BEGIN;
INSERT INTO sales VALUES ((now() - interval '4 hours')::date);
COMMIT;
-- @actor b
INSERT INTO closings SELECT (now() - interval '4 hours')::date, count(*) FROM sales WHERE period < (now() - interval '4 hours')::date;
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM sales WHERE period < upto) FROM closings;

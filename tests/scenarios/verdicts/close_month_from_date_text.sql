-- expect: invariant
CREATE TABLE log (who text, value text);
CREATE TABLE sales (period text); CREATE TABLE closings (upto text, n int);
-- @actor a
BEGIN;
INSERT INTO sales VALUES (to_char(now()::date, 'YYYY-MM'));
COMMIT;
-- @actor b
INSERT INTO closings SELECT to_char(now()::date, 'YYYY-MM'), count(*) FROM sales WHERE period < to_char(now()::date, 'YYYY-MM');
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM sales WHERE period < upto) FROM closings;

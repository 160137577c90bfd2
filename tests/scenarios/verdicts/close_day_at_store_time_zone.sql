-- expect: invariant
CREATE TABLE log (who text, value text);
CREATE TABLE sales (period date); CREATE TABLE closings (upto date, n int);
-- @actor a
BEGIN;
INSERT INTO sales VALUES ((now() AT TIME ZONE 'America/New_York')::date);
COMMIT;
-- @actor b
INSERT INTO closings SELECT (now() AT TIME ZONE 'America/New_York')::date, count(*) FROM sales WHERE period < (now() AT TIME ZONE 'America/New_York')::date;
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM sales WHERE period < upto) FROM closings;

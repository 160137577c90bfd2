-- expect: invariant
CREATE TABLE log (who text, value text);
CREATE TABLE sales (period date); CREATE TABLE closings (upto date, n int);
-- @actor a
BEGIN;
INSERT INTO sales VALUES (now()::date + (extract(hour FROM now()) >= 17)::int);
COMMIT;
-- @actor b
INSERT INTO closings SELECT now()::date + (extract(hour FROM now()) >= 17)::int, count(*) FROM sales WHERE period < now()::date + (extract(hour FROM now()) >= 17)::int;
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM sales WHERE period < upto) FROM closings;

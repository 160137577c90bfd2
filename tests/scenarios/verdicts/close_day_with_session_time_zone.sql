-- expect: invariant
CREATE TABLE log (who text, value text);
CREATE TABLE sales (period date); CREATE TABLE closings (upto date, n int);
-- @actor a
BEGIN;
SET timezone = 'Asia/Tokyo';
INSERT INTO sales VALUES (now()::date);
COMMIT;
-- @actor b
SET timezone = 'Asia/Tokyo';
INSERT INTO closings SELECT now()::date, count(*) FROM sales WHERE period < now()::date;
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM sales WHERE period < upto) FROM closings;

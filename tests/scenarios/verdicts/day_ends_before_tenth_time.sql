-- expect: invariant
CREATE TABLE sales (day date); CREATE TABLE closings (upto date, n int);
-- @invariant a closing counts all earlier sales
SELECT n = (SELECT count(*) FROM sales WHERE day < upto) FROM closings;
-- @actor sell
BEGIN;
INSERT INTO sales VALUES (CURRENT_DATE);
COMMIT;
-- @actor close
SELECT now();
SELECT now();
SELECT now();
SELECT now();
SELECT now();
SELECT now();
SELECT now();
SELECT now();
SELECT CURRENT_DATE AS first_day \gset
SELECT CURRENT_DATE AS second_day \gset
INSERT INTO closings SELECT CASE WHEN :'first_day'::date < :'second_day' THEN :'second_day'::date END, 0;
UPDATE closings SET n = (SELECT count(*) FROM sales WHERE day < upto);

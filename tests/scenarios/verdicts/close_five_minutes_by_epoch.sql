-- expect: invariant
CREATE TABLE log (who text, value text);
CREATE TABLE sales (period timestamptz); CREATE TABLE closings (upto timestamptz, n int);
-- @actor a
BEGIN;
INSERT INTO sales VALUES (to_timestamp(floor(extract(epoch FROM now()) / 300) * 300));
COMMIT;
-- @actor b
INSERT INTO closings SELECT to_timestamp(floor(extract(epoch FROM now()) / 300) * 300), count(*) FROM sales WHERE period < to_timestamp(floor(extract(epoch FROM now()) / 300) * 300);
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM sales WHERE period < upto) FROM closings;

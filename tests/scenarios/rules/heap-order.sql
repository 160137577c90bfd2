CREATE TABLE t (id int);
-- @actor a
INSERT INTO t VALUES (1);
-- @actor b
INSERT INTO t VALUES (2);
-- @actor reader
SELECT string_agg(id::text, ',') FROM (SELECT id FROM t LIMIT 2) AS first_rows;

-- expect: anomaly
CREATE SEQUENCE s;
CREATE TABLE c (id int PRIMARY KEY, n int);
INSERT INTO c VALUES (1, 7);

-- @actor a
-- @actor b
SELECT nextval('s') AS t \gset
UPDATE c SET n = CASE WHEN :t = 1 THEN 1 ELSE n + 1 END WHERE id = 1;

-- expect: deadlock
CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1), (2), (3);
CREATE TABLE t (id int PRIMARY KEY, a int REFERENCES u, b int REFERENCES u); INSERT INTO t VALUES (1, 3, 3);
-- @actor a
UPDATE t SET a = 2, b = 1 WHERE id = 1;
-- @actor b
SELECT FROM u WHERE id IN (1, 2) ORDER BY id FOR UPDATE;

-- expect: deadlock foreign_key
CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p, n int);
INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1, 0);
-- @actor a
BEGIN;
UPDATE c SET n = n + 1 WHERE id = 1;
UPDATE c SET n = n + 1 WHERE id = 1;
COMMIT;
-- @actor b
BEGIN;
SELECT FROM p WHERE id = 1 FOR  UPDATE;
UPDATE c SET n = n + 1 WHERE id = 1;
COMMIT;

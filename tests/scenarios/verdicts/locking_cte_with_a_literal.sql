-- expect: deadlock
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
-- @actor a dir=ASC
-- @actor b dir=DESC
WITH l AS (SELECT id, 'fee' AS kind FROM acc ORDER BY id :dir FOR UPDATE)
UPDATE acc SET bal = bal - 1 WHERE id = ANY (ARRAY(SELECT id FROM l));

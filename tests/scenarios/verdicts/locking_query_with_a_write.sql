-- expect: deadlock batch_update
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE TABLE log (who text);
-- @actor a dir=ASC
-- @actor b dir=DESC
BEGIN;
WITH l AS (INSERT INTO log VALUES (:'dir') RETURNING who) SELECT * FROM acc ORDER BY id :dir FOR UPDATE;
COMMIT;

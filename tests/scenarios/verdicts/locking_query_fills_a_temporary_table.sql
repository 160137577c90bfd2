-- expect: deadlock batch_update
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
-- @actor a dir=ASC
-- @actor b dir=DESC
CREATE TEMP TABLE batch (id int);
INSERT INTO batch SELECT id FROM acc ORDER BY id :dir FOR UPDATE;

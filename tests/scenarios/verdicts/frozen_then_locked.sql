-- expect: deadlock
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE TABLE cfg (frozen boolean); INSERT INTO cfg VALUES (false);
-- @actor a
UPDATE acc SET bal = bal + 1 WHERE NOT (SELECT frozen FROM cfg);
-- @actor b
UPDATE cfg SET frozen = true;
BEGIN;
UPDATE acc SET bal = bal + 1 WHERE id = 2;
UPDATE acc SET bal = bal + 1 WHERE id = 1;
COMMIT;

-- expect: anomaly
CREATE EXTENSION pgrowlocks;
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE log (who text, value text);

-- @actor a
BEGIN;
SELECT FROM accounts WHERE id = 1 FOR UPDATE;
COMMIT;

-- @actor b
INSERT INTO log SELECT 'locked', count(*) FROM pgrowlocks('accounts');

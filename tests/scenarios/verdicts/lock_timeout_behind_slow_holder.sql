-- expect: error
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);

-- @actor a
BEGIN;
UPDATE accounts SET balance = 0 WHERE id = 1;
SELECT pg_sleep(0.3);
COMMIT;

-- @actor b
SET lock_timeout = '150ms';
UPDATE accounts SET note = 'x' WHERE id = 1;

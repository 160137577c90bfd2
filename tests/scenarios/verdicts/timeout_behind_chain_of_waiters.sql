-- expect: error
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);

-- @actor a
BEGIN;
UPDATE accounts SET note = 'a' WHERE id = 1;
SELECT pg_sleep(0.2);
COMMIT;

-- @actor b
BEGIN;
UPDATE accounts SET note = 'b' WHERE id = 2;
UPDATE accounts SET note = 'b' WHERE id = 1;
COMMIT;

-- @actor c
SET lock_timeout = '120ms';
UPDATE accounts SET note = 'c' WHERE id = 2;

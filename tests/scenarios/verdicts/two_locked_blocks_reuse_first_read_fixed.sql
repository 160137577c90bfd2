-- expect: pass
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);

-- @actor a
BEGIN;
SELECT balance FROM accounts WHERE id = 1 FOR UPDATE \gset
UPDATE accounts SET balance = :balance + 1 WHERE id = 1;
COMMIT;
BEGIN;
SELECT balance FROM accounts WHERE id = 1 FOR UPDATE \gset
UPDATE accounts SET balance = :balance + 2 WHERE id = 1;
COMMIT;

-- @actor b
UPDATE accounts SET balance = balance + 10 WHERE id = 1;

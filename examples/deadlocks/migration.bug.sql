-- A migration keeps its lock on the first table while it waits for the second.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
CREATE TABLE ledger (account_id int NOT NULL, amount int NOT NULL);
INSERT INTO accounts VALUES (1, 0);

-- @actor deposit
BEGIN;
UPDATE accounts SET balance = balance + 10 WHERE id = 1;
INSERT INTO ledger (account_id, amount) VALUES (1, 10);
COMMIT;

-- @actor migration
BEGIN;
ALTER TABLE ledger ADD COLUMN currency text;
ALTER TABLE accounts ADD COLUMN currency text;
COMMIT;

-- The audit locks two tables in the reverse of the order in which a deposit writes them.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
CREATE TABLE ledger (account_id int NOT NULL, amount int NOT NULL);
INSERT INTO accounts VALUES (1, 0);

-- @actor deposit
BEGIN;
UPDATE accounts SET balance = balance + 10 WHERE id = 1;
INSERT INTO ledger (account_id, amount) VALUES (1, 10);
COMMIT;

-- @actor audit
BEGIN;
LOCK TABLE ledger IN SHARE MODE;
LOCK TABLE accounts IN SHARE MODE;
SELECT (SELECT sum(balance) FROM accounts), (SELECT sum(amount) FROM ledger);
COMMIT;

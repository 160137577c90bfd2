-- Dirty read (G1a, G1b): a value is read that is never committed. No level allows it, not even this one.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);
CREATE TABLE report (balance int);

-- @retry 3

-- @invariant only committed balances are read
SELECT bool_and(balance IN (100, 110)) FROM report;

-- @actor writer
BEGIN;
UPDATE accounts SET balance = -1 WHERE id = 1;
ROLLBACK;
BEGIN;
UPDATE accounts SET balance = -2 WHERE id = 1;
UPDATE accounts SET balance = 110 WHERE id = 1;
COMMIT;

-- @actor reader
BEGIN ISOLATION LEVEL READ UNCOMMITTED;
INSERT INTO report SELECT balance FROM accounts WHERE id = 1;
COMMIT;

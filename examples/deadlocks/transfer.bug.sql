-- Two transfers in opposite directions: each holds the row that the other needs next.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);

-- @invariant no money is made or lost
SELECT sum(balance) = 200 FROM accounts;

-- @actor ana payer=1 payee=2
-- @actor bo payer=2 payee=1
BEGIN;
UPDATE accounts SET balance = balance - 10 WHERE id = :payer;
UPDATE accounts SET balance = balance + 10 WHERE id = :payee;
COMMIT;

-- Both transfers lock their two rows first, in key order.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);

-- @invariant no money is made or lost
SELECT sum(balance) = 200 FROM accounts;

-- @actor ana payer=1 payee=2
-- @actor bo payer=2 payee=1
BEGIN;
SELECT id FROM accounts WHERE id IN (:payer, :payee) ORDER BY id FOR NO KEY UPDATE;
UPDATE accounts SET balance = balance - 10 WHERE id = :payer;
UPDATE accounts SET balance = balance + 10 WHERE id = :payee;
COMMIT;

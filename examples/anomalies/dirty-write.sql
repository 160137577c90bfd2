-- Dirty write (G0): two transactions' writes to the same rows get mixed. No level allows it.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);

-- @retry 3

-- @invariant one writer set both balances
SELECT min(balance) = max(balance) FROM accounts;

-- @actor ana balance=1
-- @actor bo balance=2
BEGIN;
UPDATE accounts SET balance = :balance WHERE id = 1;
UPDATE accounts SET balance = :balance WHERE id = 2;
COMMIT;

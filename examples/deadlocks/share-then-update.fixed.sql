-- The read takes the lock that the update will need.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);

-- @actor ana amount=10
-- @actor bo amount=20
BEGIN;
SELECT balance FROM accounts WHERE id = 1 FOR NO KEY UPDATE \gset
UPDATE accounts SET balance = :balance - :amount WHERE id = 1;
COMMIT;

-- Lost update (P4): two transactions read a value, and one overwrites the other. REPEATABLE READ prevents it.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);

-- @retry 3

-- @invariant both deposits count
SELECT balance = 130 FROM accounts WHERE id = 1;

-- @actor ana amount=10
-- @actor bo amount=20
BEGIN;
SELECT balance FROM accounts WHERE id = 1 \gset
UPDATE accounts SET balance = :balance + :amount WHERE id = 1;
COMMIT;

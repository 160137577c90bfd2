-- Both get the shared lock, and then neither can update while the other has it.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);

-- @actor ana amount=10
-- @actor bo amount=20
BEGIN;
SELECT balance FROM accounts WHERE id = 1 FOR SHARE \gset
UPDATE accounts SET balance = :balance - :amount WHERE id = 1;
COMMIT;

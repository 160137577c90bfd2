-- Both UPDATEs are in one transaction, so a failure leaves both or neither.
CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);

-- @invariant the total is unchanged
SELECT sum(balance) = 300 FROM accounts;

-- @actor ana source=1
-- @actor bo source=2
BEGIN;
UPDATE accounts SET balance = balance - 10 WHERE id = :source;
UPDATE accounts SET balance = balance + 10 WHERE id = 3;
COMMIT;

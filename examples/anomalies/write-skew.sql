-- Write skew on rows (G2-item): each reads both rows and changes a different one.
-- Only SERIALIZABLE prevents it.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);

-- @retry 3

-- @invariant the accounts together are not overdrawn
SELECT sum(balance) >= 0 FROM accounts;

-- @actor ana account=1
-- @actor bo account=2
BEGIN;
SELECT sum(balance) >= 150 AS covered FROM accounts WHERE id IN (1, 2) \gset
\if :covered
  UPDATE accounts SET balance = balance - 150 WHERE id = :account;
\endif
COMMIT;

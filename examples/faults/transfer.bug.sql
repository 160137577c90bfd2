-- Each UPDATE commits by itself. No order of the two transfers is wrong, but a failure between the two loses money.
CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);

-- @invariant the total is unchanged
SELECT sum(balance) = 300 FROM accounts;

-- @actor ana source=1
-- @actor bo source=2
UPDATE accounts SET balance = balance - 10 WHERE id = :source;
UPDATE accounts SET balance = balance + 10 WHERE id = 3;

CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);

-- @invariant money is kept and nobody is overdrawn
SELECT sum(balance) = 200 AND min(balance) >= 0 FROM accounts;

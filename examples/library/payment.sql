CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
CREATE TABLE payments (key text PRIMARY KEY, account int NOT NULL REFERENCES accounts,
                       amount int NOT NULL CHECK (amount > 0));
CREATE TABLE outbox (key text PRIMARY KEY REFERENCES payments);
INSERT INTO accounts VALUES (1, 100);

-- @invariant each payment is debited once
SELECT balance >= 0 AND balance + (SELECT coalesce(sum(amount), 0) FROM payments) = 100 FROM accounts;

-- Read skew (G-single): one row is read before a transfer and the other after it.
-- REPEATABLE READ prevents it.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);
CREATE TABLE report (first int, second int);

-- @retry 3

-- @invariant the report adds up
SELECT bool_and(first + second = 200) FROM report;

-- @actor reader
BEGIN;
SELECT balance AS first FROM accounts WHERE id = 1 \gset
SELECT balance AS second FROM accounts WHERE id = 2 \gset
INSERT INTO report VALUES (:first, :second);
COMMIT;

-- @actor transfer
BEGIN;
UPDATE accounts SET balance = balance - 10 WHERE id = 1;
UPDATE accounts SET balance = balance + 10 WHERE id = 2;
COMMIT;

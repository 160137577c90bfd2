-- Non-repeatable read: one row is read twice, with two values. REPEATABLE READ prevents it.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);
CREATE TABLE report (first int, second int);

-- @retry 3

-- @invariant both reads agree
SELECT bool_and(first = second) FROM report;

-- @actor reader
BEGIN;
SELECT balance AS first FROM accounts WHERE id = 1 \gset
SELECT balance AS second FROM accounts WHERE id = 1 \gset
INSERT INTO report VALUES (:first, :second);
COMMIT;

-- @actor writer
BEGIN;
UPDATE accounts SET balance = balance + 10 WHERE id = 1;
COMMIT;

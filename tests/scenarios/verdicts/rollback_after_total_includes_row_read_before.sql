-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE closings (n int);
-- @actor a
BEGIN;
INSERT INTO closings VALUES (1);
SELECT balance AS first FROM accounts WHERE id = 1 \gset
SELECT :first + sum(balance) FILTER (WHERE id <> 1) = 300 AS ok FROM accounts \gset
\if :ok
COMMIT;
\else
ROLLBACK;
\endif
-- @actor b
BEGIN;
UPDATE accounts SET balance = balance - 5 WHERE id = 1;
UPDATE accounts SET balance = balance + 5 WHERE id = 2;
COMMIT;

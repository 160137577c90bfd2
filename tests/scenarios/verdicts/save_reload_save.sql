-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);

-- @actor a
BEGIN;
UPDATE accounts SET balance = 0 WHERE id = 2;
COMMIT;
SELECT balance + 100 AS b FROM accounts WHERE id = 1 \gset
BEGIN;
UPDATE accounts SET balance = :b WHERE id = 1;
COMMIT;

-- @actor b
UPDATE accounts SET balance = balance + 1 WHERE id = 1;

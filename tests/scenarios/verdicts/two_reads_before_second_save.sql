-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);

-- @actor a
BEGIN;
UPDATE accounts SET balance = 0 WHERE id = 2;
COMMIT;
SELECT balance = 100 AS ok FROM accounts WHERE id = 1 \gset
SELECT note FROM accounts WHERE id = 3;
\if :ok
  BEGIN;
  UPDATE accounts SET balance = 7 WHERE id = 1;
  COMMIT;
\endif

-- @actor b
UPDATE accounts SET balance = balance + 1, note = balance WHERE id = 1;

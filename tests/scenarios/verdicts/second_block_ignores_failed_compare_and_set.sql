-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int, version int); INSERT INTO accounts VALUES (1, 100, 0), (2, 100, 0);
-- @actor transfer debit=-10 credit=10
BEGIN;
SELECT version FROM accounts WHERE id = 1 \gset
UPDATE accounts SET balance = balance + :'debit', version = version + 1 WHERE id = 1 AND version = :version;
COMMIT;
BEGIN;
SELECT version FROM accounts WHERE id = 2 \gset
UPDATE accounts SET balance = balance + :'credit', version = version + 1 WHERE id = 2 AND version = :version;
COMMIT;
-- @actor deposit
UPDATE accounts SET balance = balance + 1, version = version + 1 WHERE id = 2;

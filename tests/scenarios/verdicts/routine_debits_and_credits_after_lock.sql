-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int); INSERT INTO accounts VALUES (1, 100), (2, 100);
CREATE TABLE totals (n int);
CREATE FUNCTION post(account int, action text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  IF action = 'debit' THEN
    UPDATE accounts SET balance = balance - 10 WHERE id = account;
  ELSE
    UPDATE accounts SET balance = balance + 10 WHERE id = account;
  END IF;
END $$;
-- @actor transfer
BEGIN;
SELECT FROM accounts WHERE id = 1 FOR UPDATE;
SELECT post(1, 'debit');
COMMIT;
BEGIN;
SELECT FROM accounts WHERE id = 2 FOR UPDATE;
SELECT post(2, 'credit');
COMMIT;
-- @actor audit
INSERT INTO totals SELECT sum(balance) FROM accounts;

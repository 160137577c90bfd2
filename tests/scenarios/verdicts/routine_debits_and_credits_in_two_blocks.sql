-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE seen (n int); CREATE FUNCTION post(action text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN IF action = 'debit' THEN UPDATE accounts SET balance = balance - 10 WHERE id = 1; ELSE UPDATE accounts SET note = 'paid', balance = balance + 10 WHERE id = 2; END IF; END $$;
-- @actor a
BEGIN;
SELECT post('debit');
COMMIT;
BEGIN;
SELECT post('credit');
COMMIT;
-- @actor b
INSERT INTO seen SELECT sum(balance) FROM accounts;

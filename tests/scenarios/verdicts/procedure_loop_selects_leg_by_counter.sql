-- expect: anomaly
-- The loop variable selects the debit or the credit of one transfer.
CREATE TABLE accounts (id int PRIMARY KEY, balance int);
INSERT INTO accounts VALUES (1, 100), (2, 100);
CREATE TABLE reports (total int);
CREATE TABLE config (is_enabled bool);
INSERT INTO config VALUES (true);
-- @actor a
DO $$
BEGIN
  FOR i IN 1..2 LOOP
    PERFORM FROM config FOR SHARE;
    UPDATE accounts SET balance = balance + (ARRAY[-10, 10])[i] WHERE id = i;
    COMMIT;
  END LOOP;
END $$;
-- @actor b
INSERT INTO reports SELECT sum(balance) FROM accounts;

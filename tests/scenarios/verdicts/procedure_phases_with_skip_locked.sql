-- expect: anomaly
-- SKIP LOCKED on a configuration row does not make the two phases independent.
CREATE TABLE accounts (id int PRIMARY KEY, balance int);
INSERT INTO accounts VALUES (1, 100), (2, 100);
CREATE TABLE reports (total int);
CREATE TABLE config (is_enabled bool);
INSERT INTO config VALUES (true);
-- @actor a
DO $$
BEGIN
  FOR i IN 1..2 LOOP
    PERFORM FROM config FOR UPDATE SKIP LOCKED;
    IF i = 1 THEN UPDATE accounts SET balance = 90 WHERE id = 1; ELSE UPDATE accounts SET balance = 110 WHERE id = 2; END IF;
    COMMIT;
  END LOOP;
END $$;
-- @actor b
INSERT INTO reports SELECT sum(balance) FROM accounts;

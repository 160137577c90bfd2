-- expect: anomaly
-- The two transactions begin alike, but are different phases of one transfer.
CREATE TABLE accounts (id int PRIMARY KEY, balance int);
INSERT INTO accounts VALUES (0,0),(1,10),(2,10);
CREATE TABLE reports (balance int);
-- @actor a
DO $$ BEGIN FOR i IN 1..2 LOOP PERFORM FROM accounts WHERE id=0 FOR UPDATE; IF i=1 THEN UPDATE accounts SET balance=balance-1 WHERE id=1; ELSE UPDATE accounts SET balance=balance+1 WHERE id=2; END IF; COMMIT; END LOOP; END $$;
-- @actor b
INSERT INTO reports SELECT sum(balance) FROM accounts;

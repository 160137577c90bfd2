-- expect: anomaly
-- A variable carries data between the iterations, so they are one operation.
CREATE TABLE accounts (id int PRIMARY KEY, balance int);
INSERT INTO accounts VALUES (1, 100), (2, 100);
CREATE TABLE reports (total int);
CREATE TABLE config (is_enabled bool);
INSERT INTO config VALUES (true);
-- @actor a
DO $$
DECLARE total int := 0;
BEGIN
  FOR i IN 1..2 LOOP
    PERFORM FROM config FOR SHARE;
    total := total + (SELECT balance FROM accounts WHERE id = i);
    COMMIT;
  END LOOP;
  INSERT INTO reports VALUES (total);
END $$;
-- @actor b
UPDATE accounts SET balance = CASE id WHEN 1 THEN 90 ELSE 110 END;

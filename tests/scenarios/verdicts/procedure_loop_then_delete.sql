-- expect: anomaly
-- The DELETE after the loop removes a row that no iteration has copied.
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
    INSERT INTO reports SELECT id FROM accounts WHERE id % 2 = i % 2;
    COMMIT;
  END LOOP;
  DELETE FROM accounts;
END $$;
-- @actor b
INSERT INTO accounts VALUES (5, 0);

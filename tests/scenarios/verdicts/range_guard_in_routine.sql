-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE log (who text, value text);
CREATE FUNCTION fee() RETURNS void LANGUAGE plpgsql AS $$
DECLARE b int;
BEGIN
  SELECT balance INTO b FROM accounts WHERE id = 1;
  IF b < 50 THEN
    INSERT INTO log VALUES ('a', 'overdue');
  ELSE
    UPDATE accounts SET balance = balance - 10 WHERE id = 1 AND balance >= 50;
  END IF;
END
$$;

-- @actor a
SELECT fee();

-- @actor b
BEGIN;
UPDATE accounts SET balance = balance - 60 WHERE id = 1;
COMMIT;

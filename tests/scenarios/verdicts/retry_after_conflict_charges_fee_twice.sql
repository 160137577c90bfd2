-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE fees (who text);

-- @actor a me=a
-- @actor b me=b
INSERT INTO fees VALUES (:'me');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT balance FROM accounts WHERE id = 1;
UPDATE accounts SET balance = balance - 1 WHERE id = 1;
\if :ERROR
  ROLLBACK;
  INSERT INTO fees VALUES (:'me' || '');
  BEGIN ISOLATION LEVEL REPEATABLE READ;
  SELECT balance FROM accounts WHERE id = 1;
  UPDATE accounts SET balance = balance - 1 WHERE id = 1;
\endif
COMMIT;

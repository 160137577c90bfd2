-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);

-- @actor a
BEGIN ISOLATION LEVEL REPEATABLE READ;
UPDATE accounts SET balance = balance - 5 WHERE id = 1;
UPDATE accounts SET balance = balance + 5 WHERE id = 2;
\if :ERROR
  ROLLBACK;
  UPDATE accounts SET balance = balance - 5 WHERE id = 1;
\else
  COMMIT;
\endif

-- @actor b
UPDATE accounts SET note = 'b' WHERE id = 2;

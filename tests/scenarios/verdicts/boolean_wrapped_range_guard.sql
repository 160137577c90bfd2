-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE log (who text, value text);

-- @actor a
SELECT balance >= 50 AS ok FROM accounts WHERE id = 1 \gset
\if :ok
  UPDATE accounts SET balance = balance - 50 WHERE id = 1 AND (balance >= 50) IS TRUE;
\else
  INSERT INTO log VALUES ('a', 'overdue');
\endif

-- @actor b
UPDATE accounts SET balance = balance - 60 WHERE id = 1;

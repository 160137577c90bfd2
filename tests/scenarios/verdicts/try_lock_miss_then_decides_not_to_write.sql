-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE log (who text, value text);

-- @actor a
SELECT pg_try_advisory_lock(4);
SELECT sum(balance) = 300 AS ok FROM accounts \gset
\if :ok
  INSERT INTO log VALUES ('a', 'balanced');
\endif
SELECT pg_advisory_unlock_all();

-- @actor b
SELECT pg_advisory_lock(4);
UPDATE accounts SET balance = 0 WHERE id = 1;
UPDATE accounts SET balance = 200 WHERE id = 2;
SELECT pg_advisory_unlock(4);

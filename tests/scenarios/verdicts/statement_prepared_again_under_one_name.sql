-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE log (who text, value text);

-- @actor a
PREPARE p AS UPDATE accounts SET balance = balance - 10 WHERE id = 1;
EXECUTE p;
DEALLOCATE p;
PREPARE p AS UPDATE accounts SET balance = balance + 10 WHERE id = 2;
EXECUTE p;

-- @actor b
INSERT INTO log SELECT 'sum', sum(balance) FROM accounts;

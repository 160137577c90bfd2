-- expect: anomaly
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE seen (n int);
-- @actor a
CREATE TEMP VIEW target AS SELECT id, balance, -10 AS delta FROM accounts WHERE id = 1;
UPDATE target SET balance = balance + delta;
CREATE OR REPLACE TEMP VIEW target AS SELECT id, balance, 10 AS delta FROM accounts WHERE id = 2;
UPDATE target SET balance = balance + delta;
-- @actor b
INSERT INTO seen SELECT sum(balance) FROM accounts;

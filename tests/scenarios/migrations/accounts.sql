CREATE TABLE accounts (id int PRIMARY KEY, email text NOT NULL, balance int NOT NULL, plan text);
INSERT INTO accounts VALUES (1, 'Ana@example.com', 100, 'pro'), (2, 'Bo@example.com', 200, NULL), (3, 'cy@example.com', 300, NULL);

-- @actor client
UPDATE accounts SET balance = balance - 10 WHERE id = 2;
BEGIN;
DELETE FROM accounts WHERE id = 1;
INSERT INTO accounts (id, email, balance) VALUES (4, 'di@example.com', 0);
COMMIT;

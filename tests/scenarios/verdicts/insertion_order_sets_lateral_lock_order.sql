-- expect: deadlock
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, note text);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
CREATE TABLE due (id int);

-- @actor a
INSERT INTO due VALUES (1);

-- @actor b
INSERT INTO due VALUES (2);

-- @actor c
SELECT count(*) FROM due, LATERAL (SELECT FROM accounts WHERE accounts.id = due.id FOR UPDATE) l;

-- @actor d
BEGIN;
SELECT FROM accounts WHERE id = 1 FOR UPDATE;
SELECT FROM accounts WHERE id = 2 FOR UPDATE;
COMMIT;

-- Phantom (PMP): one condition is read twice, and a new row matches it. REPEATABLE READ prevents it.
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 100);
CREATE TABLE report (first int, second int);

-- @retry 3

-- @invariant both counts agree
SELECT bool_and(first = second) FROM report;

-- @actor reader
BEGIN;
SELECT count(*) AS first FROM accounts WHERE balance >= 100 \gset
SELECT count(*) AS second FROM accounts WHERE balance >= 100 \gset
INSERT INTO report VALUES (:first, :second);
COMMIT;

-- @actor writer
BEGIN;
INSERT INTO accounts VALUES (3, 100);
COMMIT;

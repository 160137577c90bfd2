-- expect: anomaly
CREATE TABLE jobs (id int PRIMARY KEY, is_done bool); INSERT INTO jobs VALUES (1, false), (2, false);
CREATE TABLE wallets (balance int); INSERT INTO wallets VALUES (100);
CREATE TABLE payouts (amount int); CREATE TABLE totals (n int);
-- @actor worker
UPDATE wallets SET balance = 90;
UPDATE jobs SET is_done = true WHERE id = (SELECT id FROM jobs WHERE NOT is_done LIMIT 1 FOR UPDATE SKIP LOCKED);
UPDATE jobs SET is_done = true WHERE id = (SELECT id FROM jobs WHERE NOT is_done LIMIT 1 FOR UPDATE SKIP LOCKED);
INSERT INTO payouts VALUES (10);
-- @actor audit
INSERT INTO totals SELECT balance + (SELECT coalesce(sum(amount), 0) FROM payouts) FROM wallets;

-- expect: anomaly
CREATE TABLE sales (id serial PRIMARY KEY, who text);
CREATE TABLE receipts (body json);

-- @actor a me=a
-- @actor b me=b
BEGIN;
INSERT INTO sales (who) VALUES (:'me');
SELECT pg_advisory_xact_lock(1);
INSERT INTO receipts SELECT json_build_object('to', :'me', 'buyer', who) FROM sales ORDER BY id DESC LIMIT 1;
COMMIT;

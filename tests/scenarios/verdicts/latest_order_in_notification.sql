-- expect: anomaly
CREATE TABLE sales (id serial PRIMARY KEY, who text);

-- @actor a me=a
-- @actor b me=b
BEGIN;
INSERT INTO sales (who) VALUES (:'me');
SELECT pg_advisory_xact_lock(1);
SELECT pg_notify('mail', (SELECT who FROM sales ORDER BY id DESC LIMIT 1));
COMMIT;

-- expect: pass
CREATE TABLE counters (month text PRIMARY KEY, n int); CREATE TABLE invoices (number text, who text);
-- @actor a me=a
-- @actor b me=b
INSERT INTO counters VALUES (to_char(now(), 'YYYY-MM'), 0) ON CONFLICT DO NOTHING;
BEGIN;
INSERT INTO counters VALUES (to_char(now(), 'YYYY-MM'), 1) ON CONFLICT (month) DO UPDATE SET n = counters.n + 1 RETURNING month || '-' || n AS number \gset
INSERT INTO invoices VALUES (:'number', :'me');
COMMIT;

-- expect: pass
-- Each month has its own counter, and the offer has expired by the month's end.
CREATE TABLE offers (price int, expires_at timestamptz);
INSERT INTO offers VALUES (10, now() + interval '1 minute');
CREATE TABLE counters (month text PRIMARY KEY, last int);
CREATE TABLE invoices (month text, number int, price int, PRIMARY KEY (month, number));
-- @actor ana
-- @actor bo
BEGIN;
SELECT price FROM offers WHERE expires_at > now() \gset
INSERT INTO counters VALUES (to_char(now(), 'YYYY-MM'), 1) ON CONFLICT (month) DO UPDATE SET last = counters.last + 1 RETURNING month, last \gset
INSERT INTO invoices VALUES (:'month', :last, :price);
COMMIT;

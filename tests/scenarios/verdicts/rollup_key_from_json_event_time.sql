-- expect: invariant
CREATE TABLE events (body jsonb); CREATE TABLE invoices (upto text, n int);
-- @actor a
BEGIN;
INSERT INTO events VALUES (jsonb_build_object('at', now()));
COMMIT;
-- @actor b
INSERT INTO invoices SELECT left(to_jsonb(now()) #>> '{}', 19), count(*) FROM events WHERE left(body ->> 'at', 19) < left(to_jsonb(now()) #>> '{}', 19);
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM events WHERE left(body ->> 'at', 19) < upto) FROM invoices;

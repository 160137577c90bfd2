-- expect: pass
-- The transaction's id is compared with xmin, so it must be the server's own.
CREATE TABLE events (who text, transaction_id xid8 DEFAULT pg_current_xact_id());
CREATE TABLE totals (event_count int);
INSERT INTO totals VALUES (0);
-- @actor ana me=ana
-- @actor bo me=bo
BEGIN;
INSERT INTO events VALUES (:'me');
UPDATE totals SET event_count = event_count + (SELECT count(*) FROM events WHERE xmin = pg_current_xact_id()::xid);
COMMIT;

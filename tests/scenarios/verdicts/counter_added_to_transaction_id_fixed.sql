-- expect: pass
-- The row is locked, and an audit row gets each transaction's id.
CREATE TABLE ranges (base bigint, top bigint);
INSERT INTO ranges VALUES (0, 0);
CREATE TABLE audit (who text, transaction_id xid8 DEFAULT pg_current_xact_id());
-- @actor ana me=ana
-- @actor bo me=bo
BEGIN;
INSERT INTO audit VALUES (:'me');
SELECT top - base AS size FROM ranges FOR UPDATE \gset
UPDATE ranges SET base = txid_current(), top = txid_current() + :size + 1;
COMMIT;

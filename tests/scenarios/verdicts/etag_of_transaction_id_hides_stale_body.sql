-- expect: anomaly
-- The digest covers a stale version, beside an id that differs in every run.
CREATE TABLE documents (version int);
INSERT INTO documents VALUES (1);
CREATE TABLE etags (transaction_id text, etag text);
INSERT INTO etags VALUES ('', '');
-- @actor refresh
SELECT version FROM documents \gset
UPDATE etags SET transaction_id = txid_current(), etag = md5(txid_current() || ':' || :version);
-- @actor edit
BEGIN;
UPDATE etags SET transaction_id = txid_current(), etag = md5(txid_current() || ':2');
UPDATE documents SET version = 2;
COMMIT;

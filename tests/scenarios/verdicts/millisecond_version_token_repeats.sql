-- expect: invariant
-- Two updates within one millisecond leave the same version.
CREATE TABLE documents (edit_count int, updated_at timestamptz(3));
INSERT INTO documents VALUES (0, '2000-01-01');
CREATE TABLE edits (who text);
-- @allow anomaly
-- @actor ana me=ana
-- @actor bo me=bo
UPDATE documents SET updated_at = now();
SELECT edit_count, updated_at FROM documents \gset
WITH saved AS (UPDATE documents SET edit_count = :edit_count + 1, updated_at = now() WHERE updated_at = :'updated_at' RETURNING 1) INSERT INTO edits SELECT :'me' FROM saved;
-- @invariant each edit is counted
SELECT edit_count = (SELECT count(*) FROM edits) FROM documents;

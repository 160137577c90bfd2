-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');

-- @actor a
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

-- @actor b
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING 1) SELECT now() > '2000-01-01' AS ok \gset
\if :ok
\endif

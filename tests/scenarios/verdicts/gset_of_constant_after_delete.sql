-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');

-- @actor a
WITH d AS (DELETE FROM tags WHERE post = 1) SELECT true AS ok \gset
\if :ok
  SELECT 'done';
\endif

-- @actor b
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

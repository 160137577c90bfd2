-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');

-- @actor a verbose=false
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING 1) SELECT count(*) AS n FROM d \gset
\if :verbose
  SELECT 'done';
\endif

-- @actor b
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

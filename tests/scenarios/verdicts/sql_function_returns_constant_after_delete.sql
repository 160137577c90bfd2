-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE FUNCTION purge() RETURNS bool LANGUAGE sql AS 'DELETE FROM tags WHERE post = 1; SELECT true';

-- @actor a
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

-- @actor b
SELECT purge() AS done \gset
\if :done
\endif

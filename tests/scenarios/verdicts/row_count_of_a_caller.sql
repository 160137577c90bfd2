-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE FUNCTION purge() RETURNS void LANGUAGE sql AS 'DELETE FROM tags WHERE post = 1';

-- @actor a
DO $$
BEGIN
PERFORM purge();
IF NOT FOUND THEN
RAISE 'impossible';
END IF;
END
$$;

-- @actor b
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

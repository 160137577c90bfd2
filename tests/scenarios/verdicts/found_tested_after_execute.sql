-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');

-- @actor a
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

-- @actor b
DO $$
BEGIN
PERFORM 1;
EXECUTE 'DELETE FROM tags WHERE post = 1';
IF NOT FOUND THEN
RAISE 'retry';
END IF;
END
$$;

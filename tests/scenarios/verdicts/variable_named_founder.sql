-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE FUNCTION purge(is_founder boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM tags WHERE post = 1;
  IF is_founder THEN
    RAISE NOTICE 'hello';
  END IF;
END
$$;

-- @actor a
SELECT purge(false);

-- @actor b
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

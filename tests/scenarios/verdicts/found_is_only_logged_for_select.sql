-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE FUNCTION purge() RETURNS void LANGUAGE plpgsql AS $$
DECLARE r record;
BEGIN
  FOR r IN SELECT * FROM tags LOOP
    DELETE FROM tags WHERE post = r.post;
  END LOOP;
  IF NOT FOUND THEN
    RAISE 'no tags';
  END IF;
END
$$;

-- @actor a
SELECT purge();

-- @actor b
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

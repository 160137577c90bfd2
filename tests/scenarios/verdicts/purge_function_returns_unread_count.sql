-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE FUNCTION purge() RETURNS int LANGUAGE plpgsql AS $$
DECLARE n int;
BEGIN
  DELETE FROM tags WHERE post = 1;
  GET DIAGNOSTICS n = ROW_COUNT;
  RETURN n;
END
$$;

-- @actor a
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

-- @actor b
SELECT purge();

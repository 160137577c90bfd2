-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE FUNCTION revoke_all() RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM tags WHERE post = 1;
  RETURN FOUND;
END
$$;

-- @actor a
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

-- @actor b
DO $$
DECLARE ok bool;
BEGIN
ok := revoke_all();
END
$$;

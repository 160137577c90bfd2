-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE FUNCTION purge() RETURNS text LANGUAGE plpgsql AS $$
DECLARE c text;
BEGIN
  DELETE FROM tags WHERE post = 1;
  GET DIAGNOSTICS c = PG_CONTEXT;
  RETURN c;
END
$$;

-- @actor a
SELECT purge();

-- @actor b
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

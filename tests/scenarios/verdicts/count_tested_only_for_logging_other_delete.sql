-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE TABLE other (n int);

-- @actor a
BEGIN;
WITH d AS (DELETE FROM tags WHERE post = 1 RETURNING post) INSERT INTO tags SELECT post, 'new' FROM d;
COMMIT;

-- @actor b
DO $$
DECLARE n int;
BEGIN
DELETE FROM tags WHERE post = 1;
GET DIAGNOSTICS n = ROW_COUNT;
n := (SELECT count(*) FROM other);
IF n > 0 THEN
RAISE NOTICE 'more';
END IF;
END
$$;

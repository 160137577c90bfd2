-- expect: anomaly
CREATE TABLE tags (post int, tag text);
INSERT INTO tags VALUES (1, 'old');
CREATE TABLE log (who text, value text);
CREATE FUNCTION report() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_try_advisory_xact_lock(4);
  INSERT INTO log SELECT 'a', 'tagged' FROM tags;
END
$$;

-- @actor a
SELECT report();

-- @actor b
SELECT pg_advisory_lock(4);
DELETE FROM tags;
INSERT INTO tags VALUES (1, 'new');
SELECT pg_advisory_unlock(4);

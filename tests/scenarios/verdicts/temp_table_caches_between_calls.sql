-- expect: anomaly
CREATE TABLE total (n int);
INSERT INTO total VALUES (0);
CREATE FUNCTION bump() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE total SET n = coalesce((SELECT max(n) FROM pg_temp.cache), n) + 1;
  INSERT INTO pg_temp.cache SELECT n FROM total;
END
$$;

-- @actor a
CREATE TEMP TABLE cache (n int);
SELECT bump();
SELECT bump();

-- @actor b
UPDATE total SET n = n + 10;

-- expect: anomaly
CREATE TABLE c (n int);
INSERT INTO c VALUES (0);
CREATE FUNCTION next_chunk(k int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM FROM c FOR UPDATE;
  CREATE TEMP TABLE IF NOT EXISTS base AS SELECT n FROM c;
  UPDATE c SET n = (SELECT n FROM base) + k;
END
$$;

-- @actor a
BEGIN;
SELECT next_chunk(1);
COMMIT;
BEGIN;
SELECT next_chunk(2);
COMMIT;

-- @actor b
UPDATE c SET n = n + 10;

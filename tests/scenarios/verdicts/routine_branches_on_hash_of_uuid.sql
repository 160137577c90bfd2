-- expect: anomaly
CREATE TABLE counters (n int); INSERT INTO counters VALUES (0);
CREATE FUNCTION count_call() RETURNS void LANGUAGE plpgsql AS $$
DECLARE old_count int := (SELECT n FROM counters);
BEGIN
  IF hashtextextended(gen_random_uuid()::text, 0) & 31 = 5 THEN
    UPDATE counters SET n = old_count + 1;
  ELSE
    UPDATE counters SET n = n + 1;
  END IF;
END $$;
-- @actor a
-- @actor b
SELECT count_call();

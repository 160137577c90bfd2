-- expect: anomaly
CREATE TABLE meters (id int PRIMARY KEY, readings int, read_at timestamptz);
INSERT INTO meters VALUES (1, 0, '2020-01-01');
CREATE FUNCTION record() RETURNS void LANGUAGE plpgsql AS $$
DECLARE t timestamptz;
BEGIN
  SELECT read_at INTO t FROM meters WHERE id = 1 FOR UPDATE;
  IF t <= now() THEN
    UPDATE meters SET readings = readings + 1, read_at = now() WHERE id = 1;
  END IF;
END
$$;

-- @actor a
-- @actor b
BEGIN;
SELECT record();
COMMIT;

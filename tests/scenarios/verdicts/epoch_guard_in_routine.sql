-- expect: anomaly
CREATE TABLE meters (id int PRIMARY KEY, n int, at_us numeric);
INSERT INTO meters VALUES (1, 0, 0);
CREATE FUNCTION record() RETURNS void LANGUAGE plpgsql AS $$
DECLARE t numeric;
BEGIN
  SELECT at_us INTO t FROM meters WHERE id = 1 FOR UPDATE;
  IF t <= extract(epoch FROM now()) THEN
    UPDATE meters SET n = n + 1, at_us = extract(epoch FROM now()) WHERE id = 1;
  END IF;
END
$$;

-- @actor a
-- @actor b
BEGIN;
SELECT record();
COMMIT;

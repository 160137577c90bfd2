-- expect: error
CREATE TABLE doc (id int PRIMARY KEY, n int, updated_at timestamptz);
INSERT INTO doc VALUES (1,0,'2020-01-01');
CREATE FUNCTION touch() RETURNS void LANGUAGE plpgsql AS $$
DECLARE v_last timestamptz; v_now timestamptz := now();
BEGIN
  SELECT updated_at INTO v_last FROM doc WHERE id = 1 FOR UPDATE;
  IF v_last > v_now THEN RAISE EXCEPTION 'clock went backwards'; END IF;
  UPDATE doc SET n = n + 1, updated_at = v_now WHERE id = 1;
END $$;
-- @actor a
-- @actor b
SELECT touch();

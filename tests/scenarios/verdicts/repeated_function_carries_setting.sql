-- expect: anomaly
CREATE TABLE total (n int);
INSERT INTO total VALUES (0);
CREATE FUNCTION bump() RETURNS void LANGUAGE plpgsql AS $$
DECLARE v int := nullif(current_setting('app.cached', true), '');
BEGIN
  UPDATE total SET n = coalesce(v, n) + 1 RETURNING n INTO v;
  PERFORM set_config('app.cached', v::text, false);
END
$$;

-- @actor a
SELECT bump();
SELECT bump();

-- @actor b
UPDATE total SET n = n + 10;

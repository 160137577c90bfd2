-- expect: anomaly
CREATE TABLE docs (org text); CREATE FUNCTION is_mine(o text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
  RETURN o = current_setting('app.org', true);
END
$$;

-- @actor a
-- @actor b
SET app.org = 'x';
BEGIN;
INSERT INTO docs SELECT 'x' WHERE NOT EXISTS (SELECT FROM docs WHERE is_mine(org));
COMMIT;

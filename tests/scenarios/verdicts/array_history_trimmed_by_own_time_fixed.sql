-- expect: pass
CREATE TABLE limits (id int PRIMARY KEY, hits timestamptz[]); INSERT INTO limits VALUES (1, '{}');
CREATE FUNCTION trim_hits(timestamptz[], timestamptz) RETURNS timestamptz[] IMMUTABLE LANGUAGE sql AS $$ SELECT ARRAY(SELECT t FROM unnest($1) t WHERE t BETWEEN $2 - interval '1 hour' AND $2) $$;
-- @actor a
-- @actor b
BEGIN;
UPDATE limits SET hits = hits || now() WHERE id = 1;
COMMIT;

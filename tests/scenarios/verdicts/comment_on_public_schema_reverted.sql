-- expect: anomaly
-- A comment on a built-in object is compared too.
CREATE TABLE versions (n text);
INSERT INTO versions VALUES ('v1');
-- @actor a
SELECT n FROM versions \gset
COMMENT ON SCHEMA public IS :'n';
-- @actor b
BEGIN;
UPDATE versions SET n = 'v2';
COMMENT ON SCHEMA public IS 'v2';
COMMIT;

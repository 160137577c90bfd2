-- expect: anomaly
CREATE TABLE config (n int); INSERT INTO config VALUES (0); CREATE FUNCTION report() RETURNS TABLE (id smallint, name text) LANGUAGE sql AS 'SELECT 1, ''x''';
-- @actor a
-- @actor b
UPDATE config SET n = n + 1 RETURNING (ARRAY['int', 'bigint'])[n] AS type \gset
BEGIN;
SELECT pg_advisory_xact_lock(1);
DROP FUNCTION report;
CREATE FUNCTION report() RETURNS TABLE (id :type, name text) LANGUAGE sql AS 'SELECT 1, ''x''';
COMMIT;

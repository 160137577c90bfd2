-- expect: anomaly
CREATE FUNCTION quota(n int DEFAULT 1) RETURNS int LANGUAGE sql AS 'SELECT n';

-- @actor a
-- @actor b
SELECT quota() + 1 AS n \gset
BEGIN;
SELECT pg_advisory_xact_lock(1);
CREATE OR REPLACE FUNCTION quota(n int DEFAULT :n) RETURNS int LANGUAGE sql AS 'SELECT n';
COMMIT;

-- expect: anomaly
CREATE TYPE cents AS (n int); CREATE FUNCTION f1(cents) RETURNS int LANGUAGE sql RETURN 1; CREATE FUNCTION f2(cents) RETURNS int LANGUAGE sql RETURN 2; CREATE FUNCTION f3(cents) RETURNS int LANGUAGE sql RETURN 3; CREATE CAST (cents AS int) WITH FUNCTION f1(cents);
-- @actor a
-- @actor b
SELECT 'f' || (ROW(0)::cents::int + 1) AS f \gset
BEGIN;
SELECT pg_advisory_xact_lock(1);
DROP CAST (cents AS int);
CREATE CAST (cents AS int) WITH FUNCTION :f (cents);
COMMIT;

-- expect: anomaly
CREATE FUNCTION v() RETURNS int RETURN 1;

-- @actor a
-- @actor b
SELECT v() + 1 AS n \gset
SELECT pg_advisory_lock(1);
CREATE OR REPLACE FUNCTION v() RETURNS int RETURN :n;
SELECT pg_advisory_unlock(1);

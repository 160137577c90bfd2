-- expect: anomaly
CREATE ROLE tenant;
CREATE TABLE t (x int);

-- @actor a p=SELECT
-- @actor b p=INSERT
SELECT pg_advisory_lock(1);
REVOKE ALL ON t FROM tenant;
SELECT pg_advisory_unlock(1);
SELECT pg_advisory_lock(1);
GRANT :p ON t TO tenant;
SELECT pg_advisory_unlock_all();

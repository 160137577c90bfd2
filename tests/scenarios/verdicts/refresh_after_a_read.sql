-- expect: deadlock table_lock
CREATE MATERIALIZED VIEW totals AS SELECT 1 AS total;
-- @actor a
-- @actor b
BEGIN;
TABLE totals;
REFRESH MATERIALIZED VIEW totals;
COMMIT;

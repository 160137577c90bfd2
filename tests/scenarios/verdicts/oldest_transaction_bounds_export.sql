-- expect: anomaly
CREATE TABLE ev (tx xid8 DEFAULT pg_current_xact_id(), who text);
CREATE TABLE out (who text);

-- @actor a
BEGIN;
SELECT pg_current_xact_id();
COMMIT;

-- @actor b
INSERT INTO ev (who) VALUES ('b');
INSERT INTO out SELECT who FROM ev WHERE tx < pg_snapshot_xmin(pg_current_snapshot());

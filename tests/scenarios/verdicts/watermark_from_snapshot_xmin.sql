-- expect: pass
CREATE TABLE ev (x xid8 DEFAULT pg_current_xact_id()); CREATE TABLE mark (x xid8, n int); CREATE TABLE beat (n int);
-- @actor a
BEGIN;
INSERT INTO ev DEFAULT VALUES;
COMMIT;
-- @actor b
INSERT INTO beat VALUES (1);
INSERT INTO mark SELECT h, (SELECT count(*) FROM ev WHERE x < h) FROM pg_snapshot_xmin(pg_current_snapshot()) h;
-- @invariant rule 1
SELECT n = (SELECT count(*) FROM ev WHERE ev.x < mark.x) FROM mark;

CREATE TABLE a (xact xid8);
CREATE TABLE b (xact xid8);
-- @invariant a has the earlier transaction id
SELECT a.xact < b.xact FROM a, b;
-- @actor a
INSERT INTO a VALUES (pg_current_xact_id());
-- @actor b
INSERT INTO b VALUES (pg_current_xact_id());

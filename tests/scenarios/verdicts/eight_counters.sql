-- expect: pass
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t SELECT g, 0 FROM generate_series(1, 8) g;
-- @actor a id=1
-- @actor b id=2
-- @actor c id=3
-- @actor d id=4
-- @actor e id=5
-- @actor f id=6
-- @actor g id=7
-- @actor h id=7
BEGIN;
UPDATE t SET v = v + 1 WHERE id = :id;
COMMIT;

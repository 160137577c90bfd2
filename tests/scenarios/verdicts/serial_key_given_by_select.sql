-- expect: deadlock unique_insert
-- Ids from the column's sequence never collide, but these inserts supply explicit ids.
CREATE TABLE t (id serial PRIMARY KEY);
-- @actor a first=1 second=2
-- @actor b first=2 second=1
BEGIN;
INSERT INTO t SELECT :first;
INSERT INTO t SELECT :second;
ROLLBACK;

-- expect: deadlock batch_update
-- Each FETCH locks its rows one by one, so two of them can deadlock.
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1), (2);
-- @actor a way=ASC
-- @actor b way=DESC
BEGIN;
DECLARE walk CURSOR FOR SELECT id FROM t ORDER BY id :way FOR UPDATE;
FETCH ALL walk;
COMMIT;

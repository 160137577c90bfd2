-- expect: deadlock
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0), (2, 0);
-- @actor a first=1 second=2
-- @actor b first=2 second=1
PREPARE bump(int) AS UPDATE t SET v = v + 1 WHERE id = $1;
BEGIN;
EXECUTE bump(:first);
EXECUTE bump(:second);
COMMIT;

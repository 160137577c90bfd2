-- expect: deadlock row_order
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0), (2, 0);
-- @actor a first=1 second=2
-- @actor b first=2 second=1
SET client_min_messages = error;
SET log_lock_waits = off;
BEGIN;
UPDATE t SET v = v + 1 WHERE id = :first;
UPDATE t SET v = v + 1 WHERE id = :second;
COMMIT;

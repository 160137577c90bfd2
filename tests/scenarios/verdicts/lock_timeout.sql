-- expect: error
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
-- @actor a
-- @actor b
BEGIN;
SET LOCAL lock_timeout = '20ms';
UPDATE t SET v = v + 1 WHERE id = 1;
COMMIT;

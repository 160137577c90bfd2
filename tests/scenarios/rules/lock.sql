CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0), (2, 0);
-- @actor a first=1 second=2
-- @actor b first=2 second=1
BEGIN;
UPDATE t SET v = :first WHERE id = :first;
UPDATE t SET v = :first WHERE id = :second;
COMMIT;

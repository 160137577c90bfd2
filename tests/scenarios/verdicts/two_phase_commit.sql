-- expect: pass
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
-- @actor a name=one
-- @actor b name=two
BEGIN;
UPDATE t SET v = v + 1 WHERE id = 1;
PREPARE TRANSACTION :'name';
COMMIT PREPARED :'name';

-- expect: error
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1);
-- @actor a
-- @actor b
BEGIN;
SELECT FROM t FOR UPDATE NOWAIT;
COMMIT;

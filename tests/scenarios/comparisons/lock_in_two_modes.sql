-- a holds the row in two modes, so b's update can be moved only before the first of them.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);

-- @actor a
DO $$BEGIN PERFORM FROM t WHERE id = 1 FOR UPDATE; UPDATE t SET v = v + 1 WHERE id = 1; END$$;

-- @actor b
BEGIN ISOLATION LEVEL REPEATABLE READ;
UPDATE t SET v = v * 2 + 4 WHERE id = 1;
COMMIT;

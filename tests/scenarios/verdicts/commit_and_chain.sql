-- expect: pass
CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0);
-- @retry 5
-- @actor a x=1 y=2
-- @actor b x=2 y=1
START TRANSACTION ISOLATION LEVEL REPEATABLE READ;
UPDATE t SET n = n + 1 WHERE id = :x;
COMMIT AND CHAIN;
UPDATE t SET n = n + 1 WHERE id = :y;
END;

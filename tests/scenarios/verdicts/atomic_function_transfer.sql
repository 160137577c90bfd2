-- expect: deadlock row_order
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 50), (2, 50);
CREATE PROCEDURE move(source int, target int) BEGIN ATOMIC
    UPDATE t SET v = v - 1 WHERE id = source;
    UPDATE t SET v = v + 1 WHERE id = target;
END;
-- @actor a
CALL move(1, 2);
-- @actor b
CALL move(2, 1);

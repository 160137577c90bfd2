-- expect: deadlock row_order
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 50), (2, 50);
CREATE FUNCTION move(source int, target int) RETURNS void LANGUAGE sql AS $$
    UPDATE t SET v = v - 1 WHERE id = source;
    UPDATE t SET v = v + 1 WHERE id = target;
$$;
-- @actor a
SELECT move(1, 2);
-- @actor b
SELECT move(2, 1);

-- expect: pass
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
CREATE FUNCTION add_one() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM t WHERE id = 1 FOR UPDATE;
    UPDATE t SET v = v + 1 WHERE id = 1;
END $$;
-- @invariant both count, in each run
SELECT v = 2 FROM t;
-- @actor a
-- @actor b
SELECT add_one();

-- expect: invariant
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE seen (total int);
INSERT INTO t VALUES (1, 50), (2, 50);
CREATE PROCEDURE move() LANGUAGE plpgsql AS $$
BEGIN
    UPDATE t SET v = v - 10 WHERE id = 1;
    COMMIT;
    UPDATE t SET v = v + 10 WHERE id = 2;
    COMMIT;
END $$;
-- @invariant the total is 100
SELECT bool_and(total = 100) FROM seen;
-- @actor mover
CALL move();
-- @actor reader
INSERT INTO seen SELECT sum(v) FROM t;

-- expect: anomaly
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
CREATE PROCEDURE in_parts() LANGUAGE plpgsql AS $$
BEGIN UPDATE t SET v = v + 1 WHERE id = 1; COMMIT; UPDATE t SET v = v * 2 WHERE id = 1; END$$;
-- @actor a
UPDATE t SET v = v * 10 + 5 WHERE id = 1;
-- @actor b
CALL in_parts();

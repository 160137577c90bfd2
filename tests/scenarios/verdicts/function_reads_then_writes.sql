-- expect: anomaly lost_update
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
CREATE FUNCTION bump() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    seen int := (SELECT v FROM t WHERE id = 1);
BEGIN
    UPDATE t SET v = seen + 1 WHERE id = 1;
END $$;
-- @actor a
-- @actor b
SELECT bump();

-- expect: invariant read_skew
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE totals (total int);
INSERT INTO t VALUES (1, 50), (2, 50);
CREATE FUNCTION report() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    one int := (SELECT v FROM t WHERE id = 1);
    two int;
BEGIN
    SELECT v INTO two FROM t WHERE id = 2;
    INSERT INTO totals VALUES (one + two);
END $$;
-- @invariant the total is 100
SELECT bool_and(total = 100) FROM totals;
-- @actor reporter
SELECT report();
-- @actor mover
UPDATE t SET v = v + CASE id WHEN 1 THEN -10 ELSE 10 END;

-- expect: deadlock
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0), (2, 0);
CREATE FUNCTION touch(key int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE t SET v = 1 WHERE id = key;
EXCEPTION WHEN deadlock_detected THEN NULL;
END $$;
-- @actor a first=1 second=2
-- @actor b first=2 second=1
BEGIN;
SELECT touch(:first);
SELECT touch(:second);
COMMIT;

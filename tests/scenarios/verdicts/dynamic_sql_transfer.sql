-- expect: deadlock row_order
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 50), (2, 50);
CREATE FUNCTION touch(keys int[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    key int;
BEGIN
    FOREACH key IN ARRAY keys LOOP
        EXECUTE format('UPDATE %I SET v = v + 1 WHERE id = %s', 't', key);
    END LOOP;
END $$;
-- @actor a
SELECT touch('{1,2}');
-- @actor b
SELECT touch('{2,1}');

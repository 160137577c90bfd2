-- expect: invariant
CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0); CREATE TABLE r (s text);
CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$BEGIN
IF EXISTS (SELECT FROM t WHERE n = 1) THEN INSERT INTO r VALUES ('one'); ELSIF EXISTS (SELECT FROM t WHERE n = 0) THEN INSERT INTO r VALUES ('zero'); ELSE INSERT INTO r VALUES ('neither'); END IF; END$$;
-- @invariant one of them
SELECT s <> 'neither' FROM r;
-- @actor a
SELECT f();
-- @actor b
UPDATE t SET n = 1;

-- expect: deadlock row_order
CREATE TABLE o (id int PRIMARY KEY, c int); CREATE TABLE c (id int PRIMARY KEY, n int);
INSERT INTO o VALUES (1,1); INSERT INTO c VALUES (1,0);
CREATE VIEW oc AS SELECT o.id, c.n FROM o JOIN c ON c.id=o.c;
CREATE VIEW co AS SELECT o.id, c.n FROM c JOIN o ON c.id=o.c;
CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ DECLARE x int; BEGIN SELECT n INTO x FROM oc WHERE id=1 FOR UPDATE; END $$;
CREATE FUNCTION g() RETURNS void LANGUAGE plpgsql AS $$ DECLARE x int; BEGIN SELECT n INTO x FROM co WHERE id=1 FOR UPDATE; END $$;
-- @actor a
SELECT f();
-- @actor b
SELECT g();

-- expect: deadlock table_lock
CREATE TABLE x (i int); CREATE TABLE y (i int);
CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN LOCK x, y; END $$;
CREATE FUNCTION g() RETURNS void LANGUAGE plpgsql AS $$ BEGIN LOCK y, x; END $$;
-- @actor a
SELECT f();
-- @actor b
SELECT g();

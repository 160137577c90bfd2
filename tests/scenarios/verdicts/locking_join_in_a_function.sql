-- expect: deadlock row_order
CREATE TABLE cust (id int PRIMARY KEY); CREATE TABLE ord (id int PRIMARY KEY, cust int);
INSERT INTO cust VALUES (1); INSERT INTO ord VALUES (1,1);
CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM 1 FROM ord o JOIN cust c ON c.id = o.cust WHERE o.id = 1 FOR UPDATE; END $$;
CREATE FUNCTION g() RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM 1 FROM cust c JOIN ord o ON c.id = o.cust WHERE o.id = 1 FOR UPDATE; END $$;
-- @actor a
SELECT f();
-- @actor b
SELECT g();

-- expect: invariant
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE TABLE r (t int);
CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ DECLARE x int; y record; BEGIN
SELECT bal INTO x FROM acc WHERE id = 1;
<<others>> FOR y IN SELECT bal FROM acc WHERE id = 2 LOOP x := x + y.bal; END LOOP;
INSERT INTO r VALUES (x); END $$;
-- @invariant ok
SELECT t = 200 FROM r;
-- @actor a
SELECT f();
-- @actor b
UPDATE acc SET bal = bal + CASE id WHEN 1 THEN -10 ELSE 10 END;

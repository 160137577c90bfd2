-- expect: deadlock advisory_lock
CREATE TABLE acc (id int PRIMARY KEY, bal int NOT NULL);
INSERT INTO acc VALUES (1,100),(2,100);
CREATE FUNCTION pg_advisory_xact_lock(k text) RETURNS void LANGUAGE sql AS $$ SELECT pg_advisory_xact_lock(hashtext(k)) $$;
CREATE FUNCTION f(x text, y text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
PERFORM pg_advisory_xact_lock(x); PERFORM pg_advisory_xact_lock(y); END $$;
-- @actor a
SELECT f('x','y');
-- @actor b
SELECT f('y','x');

-- expect: invariant
-- @allow anomaly
CREATE TABLE c (n int);
INSERT INTO c VALUES (1);
CREATE TABLE seen (v int);
CREATE TABLE z (n int);
INSERT INTO z VALUES (0);
CREATE FUNCTION g() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT n FROM c); END $$;
CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN g(); END $$;
-- @actor a
DO $$ BEGIN PERFORM f(); END $$;
UPDATE z SET n = n + 1;
INSERT INTO seen SELECT (f()) + n FROM z;
-- @actor b
UPDATE c SET n = 2;
UPDATE c SET n = 1;
UPDATE z SET n = n + 1;
-- @actor c
UPDATE z SET n = n + 1;
-- @invariant the last step does not depend on the transient value
SELECT NOT EXISTS (SELECT FROM seen WHERE v = 5);

-- expect: invariant
-- @allow anomaly
CREATE TABLE c (n int);
INSERT INTO c VALUES (1);
CREATE TABLE seen (v int);
CREATE TABLE z (n int);
INSERT INTO z VALUES (0);
CREATE FUNCTION f() RETURNS int SET app.w = 'x' LANGUAGE plpgsql AS $$ BEGIN RETURN 1; END $$;
-- @actor a
DO $$ DECLARE v int; BEGIN SELECT n INTO v FROM c; IF v = 2 THEN PERFORM f(); END IF; END $$;
UPDATE z SET n = n + 1;
INSERT INTO seen SELECT (1 + (current_setting('app.w', true) IS NOT NULL)::int) + n FROM z;
-- @actor b
UPDATE c SET n = 2;
UPDATE c SET n = 1;
UPDATE z SET n = n + 1;
-- @actor c
UPDATE z SET n = n + 1;
-- @invariant the last step does not depend on the transient value
SELECT NOT EXISTS (SELECT FROM seen WHERE v = 5);

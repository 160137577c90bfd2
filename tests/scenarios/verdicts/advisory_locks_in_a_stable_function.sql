-- expect: deadlock advisory_lock
CREATE FUNCTION f(a int, b int) RETURNS void LANGUAGE plpgsql STABLE AS $$ BEGIN
PERFORM pg_advisory_xact_lock(a); PERFORM pg_advisory_xact_lock(b); END $$;
-- @actor a
SELECT f(1,2);
-- @actor b
SELECT f(2,1);

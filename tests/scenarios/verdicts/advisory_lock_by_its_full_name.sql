-- expect: deadlock advisory_lock
CREATE FUNCTION f(ks int[]) RETURNS void LANGUAGE plpgsql SET search_path='' AS $$ BEGIN
PERFORM pg_catalog.pg_advisory_xact_lock(k) FROM pg_catalog.unnest(ks) k; END $$;
-- @actor a
SELECT f('{1,2}');
-- @actor b
SELECT f('{2,1}');

-- expect: invariant write_skew
CREATE TABLE b (room int);
CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$BEGIN IF NOT EXISTS (SELECT FROM b) THEN IF pg_try_advisory_xact_lock(1) THEN INSERT INTO b VALUES (1); END IF; END IF; END$$;
-- @invariant once
SELECT count(*) <= 1 FROM b;
-- @actor a
-- @actor b
SELECT f();

-- expect: pass
CREATE TABLE t (id int);
COMMENT ON TABLE t IS '1';

-- @actor a
-- @actor b
BEGIN;
LOCK t;
SELECT obj_description('t'::regclass)::int + 1 AS v \gset
COMMENT ON TABLE t IS :'v';
COMMIT;

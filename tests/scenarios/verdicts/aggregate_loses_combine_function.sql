-- expect: anomaly
CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);
-- @actor a
SELECT CASE WHEN aggcombinefn::oid = 0 THEN '' ELSE ', combinefunc = int4pl' END AS rest FROM pg_aggregate WHERE aggfnoid = 'total'::regproc \gset
BEGIN;
SELECT pg_advisory_xact_lock(1);
CREATE OR REPLACE AGGREGATE total(int) (sfunc = int4pl, stype = int :rest);
COMMIT;
-- @actor b
BEGIN;
SELECT pg_advisory_xact_lock(1);
CREATE OR REPLACE AGGREGATE total(int) (sfunc = int4pl, stype = int, combinefunc = int4pl);
COMMIT;

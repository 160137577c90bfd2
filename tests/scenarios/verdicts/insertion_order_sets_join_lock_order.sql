-- expect: deadlock
CREATE TABLE due (id int);
CREATE TABLE kinds (k int);
INSERT INTO kinds VALUES (1);
ANALYZE kinds;

-- @actor a
INSERT INTO due VALUES (1);

-- @actor b
INSERT INTO due VALUES (2);

-- @actor c
SELECT pg_advisory_xact_lock(id) FROM kinds JOIN due ON k > 0 AND id > -k;

-- @actor d
BEGIN;
SELECT pg_advisory_xact_lock(1);
SELECT pg_advisory_xact_lock(2);
COMMIT;

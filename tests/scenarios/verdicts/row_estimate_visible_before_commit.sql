-- expect: anomaly
-- ANALYZE updates pg_class in place.
CREATE TABLE feed (n int);
INSERT INTO feed VALUES (1), (2); ANALYZE feed;
CREATE TABLE reports (n int);
-- @actor a
BEGIN;
INSERT INTO feed VALUES (3);
ANALYZE feed;
ROLLBACK;
ANALYZE feed;
-- @actor b
INSERT INTO reports SELECT reltuples FROM pg_class WHERE oid = 'feed'::regclass;

-- expect: invariant write_skew
CREATE TABLE bookings (id serial PRIMARY KEY, room int);
-- @invariant one
SELECT count(*) <= 1 FROM bookings;
-- @actor a
-- @actor b
BEGIN;
WITH l AS (SELECT pg_advisory_xact_lock(1)) INSERT INTO bookings (room) SELECT 1 FROM l WHERE NOT EXISTS (SELECT FROM bookings WHERE room = 1);
COMMIT;

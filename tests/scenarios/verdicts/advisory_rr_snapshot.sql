-- expect: invariant write_skew
CREATE TABLE bookings (id serial PRIMARY KEY, room int);
-- @invariant one
SELECT count(*) <= 1 FROM bookings;
-- @actor a
-- @actor b
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT pg_advisory_xact_lock(hashtext('room1'));
INSERT INTO bookings (room) SELECT 1 WHERE NOT EXISTS (SELECT FROM bookings WHERE room = 1);
COMMIT;

-- expect: invariant
CREATE TABLE seats (id int PRIMARY KEY);
INSERT INTO seats VALUES (1),(2);
CREATE TABLE bookings (seat int, who text);
CREATE FUNCTION is_free(s int) RETURNS boolean STABLE LANGUAGE sql AS 'SELECT NOT EXISTS (SELECT 1 FROM bookings WHERE seat = s)';
-- @invariant ok
SELECT count(*) = count(DISTINCT seat) FROM bookings;
-- @actor a w=a
-- @actor b w=b
BEGIN;
SELECT id FROM seats WHERE is_free(id) ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED \gset
INSERT INTO bookings VALUES (:id, :'w');
COMMIT;

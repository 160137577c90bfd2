-- expect: invariant
-- The loop sleeps, and its 40th query is still interleaved.
CREATE TABLE bookings (nights int4range);
CREATE TABLE reports (booking_count int);
INSERT INTO bookings VALUES ('[41,42)');
-- @actor report
DO $$
DECLARE total int := 0;
BEGIN
  FOR night IN 1..45 LOOP
    total := total + (SELECT count(*) FROM bookings WHERE nights @> night);
    PERFORM pg_sleep(0.001);
  END LOOP;
  INSERT INTO reports VALUES (total);
END $$;
-- @actor guest
UPDATE bookings SET nights = '[40,41)';
-- @invariant the booking is counted once
SELECT bool_and(booking_count = 1) FROM reports;

-- expect: invariant
CREATE TABLE rooms (capacity int);
INSERT INTO rooms VALUES (1);
CREATE TABLE bookings (guest text, nights int4range);
INSERT INTO bookings VALUES ('bo', '[12,13)');
CREATE FUNCTION book_stay() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  FOR d IN 1..14 LOOP
    IF (SELECT count(*) FROM bookings WHERE nights @> d) >= (SELECT capacity FROM rooms) THEN RETURN; END IF;
  END LOOP;
  INSERT INTO bookings VALUES ('ana', '[1,15)');
END $$;
-- @actor a
SELECT book_stay();
-- @actor b
UPDATE bookings SET nights = '[11,12)' WHERE guest = 'bo';
-- @invariant no night is booked twice
SELECT NOT EXISTS (SELECT FROM bookings x, bookings y WHERE x.guest < y.guest AND x.nights && y.nights);

-- expect: invariant
CREATE TABLE seats (id int PRIMARY KEY);
INSERT INTO seats VALUES (1),(2);
CREATE TABLE bookings (seat int, who text);
CREATE FUNCTION book(w text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE s int;
BEGIN
  SELECT id INTO s FROM seats WHERE NOT EXISTS (SELECT 1 FROM bookings WHERE seat = seats.id) ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;
  INSERT INTO bookings VALUES (s, w);
END $$;
-- @invariant ok
SELECT count(*) = count(DISTINCT seat) FROM bookings;
-- @actor a w=a
-- @actor b w=b
SELECT book(:'w');

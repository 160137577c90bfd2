-- Write skew on a predicate (G2): each finds no row and inserts one. Only SERIALIZABLE prevents it.
CREATE TABLE bookings (guest text PRIMARY KEY, room int NOT NULL);

-- @retry 3

-- @invariant the room has one guest at most
SELECT count(*) <= 1 FROM bookings WHERE room = 7;

-- @actor ana guest=ana
-- @actor bo guest=bo
BEGIN;
SELECT count(*) = 0 AS free FROM bookings WHERE room = 7 \gset
\if :free
  INSERT INTO bookings VALUES (:'guest', 7);
\endif
COMMIT;

-- expect: pass
CREATE TABLE events (id int PRIMARY KEY, seats int);
CREATE TABLE tickets (id serial PRIMARY KEY, event int REFERENCES events, buyer text);
INSERT INTO events VALUES (1, 2);
CREATE FUNCTION buy(who text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE s int;
BEGIN
  SELECT seats INTO s FROM events WHERE id = 1 FOR UPDATE;
  IF (SELECT count(*) FROM tickets WHERE event = 1) >= s THEN RETURN false; END IF;
  INSERT INTO tickets (event, buyer) VALUES (1, who);
  UPDATE events SET seats = seats WHERE id = 1;
  RETURN true;
END $$;
-- @invariant no seat is sold twice
SELECT count(*) <= 2 FROM tickets;
-- @actor a w=a
-- @actor b w=b
-- @actor c w=c
SELECT buy(:'w');

CREATE TABLE events (name text PRIMARY KEY, seats int NOT NULL, free_seats int NOT NULL);
CREATE TABLE tickets (event text REFERENCES events, buyer text, PRIMARY KEY (event, buyer));
INSERT INTO events VALUES ('concert', 2, 1);
INSERT INTO tickets VALUES ('concert', 'ana');

-- @invariant each seat is free or sold once
SELECT bool_and(free_seats >= 0 AND free_seats + (SELECT count(*) FROM tickets WHERE event = name) = seats)
FROM events;

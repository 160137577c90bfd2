-- A seat is freed only for a ticket that this very statement cancelled.
CREATE TABLE shows (id int PRIMARY KEY, seats int NOT NULL, sold int NOT NULL);
CREATE TABLE tickets (id int PRIMARY KEY, show_id int NOT NULL REFERENCES shows, cancelled boolean NOT NULL);
INSERT INTO shows VALUES (1, 2, 2);
INSERT INTO tickets VALUES (1, 1, false), (2, 1, false);

-- @invariant the counter matches the tickets
SELECT (SELECT count(*) FROM tickets WHERE NOT cancelled) = sold FROM shows;

-- @actor click
-- @actor second-click
WITH freed AS (
  UPDATE tickets SET cancelled = true WHERE id = 1 AND NOT cancelled RETURNING show_id
)
UPDATE shows SET sold = sold - 1 FROM freed WHERE shows.id = freed.show_id;

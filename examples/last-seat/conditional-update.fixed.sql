-- One UPDATE checks and takes the seat. The second buyer waits for the row, and then checks its new version.
CREATE TABLE shows (id int PRIMARY KEY, seats int NOT NULL, sold int NOT NULL);
CREATE TABLE tickets (id serial PRIMARY KEY, show_id int NOT NULL REFERENCES shows, buyer text NOT NULL);
INSERT INTO shows VALUES (1, 1, 0);

-- @invariant the show is not oversold
SELECT (SELECT count(*) FROM tickets) <= seats FROM shows;

-- @invariant the counter matches the tickets
SELECT (SELECT count(*) FROM tickets) = sold FROM shows;

-- @actor ana buyer=ana
-- @actor bo buyer=bo
BEGIN;
UPDATE shows SET sold = sold + 1 WHERE id = 1 AND sold < seats;
\if :ROW_COUNT
  INSERT INTO tickets (show_id, buyer) VALUES (1, :'buyer');
\endif
COMMIT;

-- The show is locked first. The count is a later statement, so its snapshot has the other buyer's ticket.
CREATE TABLE shows (id int PRIMARY KEY, seats int NOT NULL);
CREATE TABLE tickets (id serial PRIMARY KEY, show_id int NOT NULL REFERENCES shows, buyer text NOT NULL);
INSERT INTO shows VALUES (1, 1);

-- @invariant the show is not oversold
SELECT (SELECT count(*) FROM tickets) <= seats FROM shows;

-- @actor ana buyer=ana
-- @actor bo buyer=bo
BEGIN;
SELECT seats FROM shows WHERE id = 1 FOR UPDATE \gset
SELECT count(*) < :seats AS free FROM tickets WHERE show_id = 1 \gset
\if :free
  INSERT INTO tickets (show_id, buyer) VALUES (1, :'buyer');
\endif
COMMIT;

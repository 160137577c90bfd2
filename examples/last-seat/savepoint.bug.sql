-- A declined card undoes the ticket but not the counter, which was raised before the savepoint.
-- This is not a race: the invariant also fails when the buyers run one after the other.
CREATE TABLE shows (id int PRIMARY KEY, seats int NOT NULL, sold int NOT NULL);
CREATE TABLE tickets (id serial PRIMARY KEY, show_id int NOT NULL REFERENCES shows, buyer text NOT NULL);
CREATE TABLE attempts (buyer text NOT NULL);
INSERT INTO shows VALUES (1, 1, 0);

-- @invariant the counter matches the tickets
SELECT (SELECT count(*) FROM tickets) = sold FROM shows;

-- @actor ana buyer=ana card_declined=true
-- @actor bo buyer=bo card_declined=false
BEGIN;
INSERT INTO attempts VALUES (:'buyer');
UPDATE shows SET sold = sold + 1 WHERE id = 1 AND sold < seats;
\if :ROW_COUNT
  SAVEPOINT sale;
  INSERT INTO tickets (show_id, buyer) VALUES (1, :'buyer');
  \if :card_declined
    ROLLBACK TO sale;
  \endif
\endif
COMMIT;

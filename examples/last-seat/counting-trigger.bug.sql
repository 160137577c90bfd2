-- The trigger counts tickets, but cannot see one that is not yet committed.
CREATE TABLE shows (id int PRIMARY KEY, seats int NOT NULL);
CREATE TABLE tickets (id serial PRIMARY KEY, show_id int NOT NULL REFERENCES shows, buyer text NOT NULL);
INSERT INTO shows VALUES (1, 1);

CREATE FUNCTION refuse_when_full() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF (SELECT count(*) FROM tickets WHERE show_id = NEW.show_id)
     >= (SELECT seats FROM shows WHERE id = NEW.show_id) THEN
    RAISE 'sold out';
  END IF;
  RETURN NEW;
END $$;
CREATE TRIGGER refuse_when_full BEFORE INSERT ON tickets FOR EACH ROW EXECUTE FUNCTION refuse_when_full();

-- @invariant the show is not oversold
SELECT (SELECT count(*) FROM tickets) <= seats FROM shows;

-- @actor ana buyer=ana
-- @actor bo buyer=bo
INSERT INTO tickets (show_id, buyer) VALUES (1, :'buyer');

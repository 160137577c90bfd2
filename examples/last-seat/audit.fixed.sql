-- A trigger writes the audit row inside the sale's transaction, so both are rolled back together.
CREATE TABLE shows (id int PRIMARY KEY, seats int NOT NULL, sold int NOT NULL);
CREATE TABLE tickets (id serial PRIMARY KEY, show_id int NOT NULL REFERENCES shows, buyer text NOT NULL);
CREATE TABLE audit (buyer text NOT NULL);
INSERT INTO shows VALUES (1, 1, 0);

CREATE FUNCTION audit_sale() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO audit VALUES (NEW.buyer);
  RETURN NULL;
END $$;
CREATE TRIGGER audit_sale AFTER INSERT ON tickets FOR EACH ROW EXECUTE FUNCTION audit_sale();

-- @invariant the audit lists the sales and nothing else
SELECT ARRAY(SELECT buyer FROM audit ORDER BY 1) = ARRAY(SELECT buyer FROM tickets ORDER BY 1);

-- @actor ana buyer=ana
-- @actor bo buyer=bo
BEGIN;
INSERT INTO tickets (show_id, buyer) VALUES (1, :'buyer');
UPDATE shows SET sold = sold + 1 WHERE id = 1 AND sold < seats;
\if :ROW_COUNT
  COMMIT;
\else
  ROLLBACK;
\endif

-- The audit row is committed by itself, so it stays when the sale is rolled back.
-- This is not a race: the invariant also fails when the buyers run one after the other.
CREATE TABLE shows (id int PRIMARY KEY, seats int NOT NULL, sold int NOT NULL);
CREATE TABLE tickets (id serial PRIMARY KEY, show_id int NOT NULL REFERENCES shows, buyer text NOT NULL);
CREATE TABLE audit (buyer text NOT NULL);
INSERT INTO shows VALUES (1, 1, 0);

-- @invariant the audit lists the sales and nothing else
SELECT ARRAY(SELECT buyer FROM audit ORDER BY 1) = ARRAY(SELECT buyer FROM tickets ORDER BY 1);

-- @actor ana buyer=ana
-- @actor bo buyer=bo
INSERT INTO audit VALUES (:'buyer');
BEGIN;
INSERT INTO tickets (show_id, buyer) VALUES (1, :'buyer');
UPDATE shows SET sold = sold + 1 WHERE id = 1 AND sold < seats;
\if :ROW_COUNT
  COMMIT;
\else
  ROLLBACK;
\endif

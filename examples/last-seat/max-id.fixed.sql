-- RETURNING gives the id of the row that was inserted.
CREATE TABLE tickets (id serial PRIMARY KEY, buyer text NOT NULL);
CREATE TABLE payments (ticket_id int NOT NULL REFERENCES tickets, payer text NOT NULL);

-- @invariant buyers pay for their own tickets
SELECT NOT EXISTS (SELECT FROM payments JOIN tickets ON id = ticket_id WHERE payer <> buyer);

-- @actor ana buyer=ana
-- @actor bo buyer=bo
BEGIN;
INSERT INTO tickets (buyer) VALUES (:'buyer') RETURNING id AS ticket \gset
INSERT INTO payments VALUES (:ticket, :'buyer');
COMMIT;

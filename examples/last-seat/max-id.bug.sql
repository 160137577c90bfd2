-- max(id) is the newest ticket, which may be someone else's.
CREATE TABLE tickets (id serial PRIMARY KEY, buyer text NOT NULL);
CREATE TABLE payments (ticket_id int NOT NULL REFERENCES tickets, payer text NOT NULL);

-- @invariant buyers pay for their own tickets
SELECT NOT EXISTS (SELECT FROM payments JOIN tickets ON id = ticket_id WHERE payer <> buyer);

-- @actor ana buyer=ana
-- @actor bo buyer=bo
BEGIN;
INSERT INTO tickets (buyer) VALUES (:'buyer');
SELECT max(id) AS ticket FROM tickets \gset
INSERT INTO payments VALUES (:ticket, :'buyer');
COMMIT;

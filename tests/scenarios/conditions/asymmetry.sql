-- The invariant reads the values that differ by actor, so the actors are not interchangeable.
CREATE TABLE tickets (id serial, buyer text);
-- @invariant one order is wrong
SELECT string_agg(buyer, '' ORDER BY id) <> 'dcba' FROM tickets;
-- @actor a name=a
-- @actor b name=b
-- @actor c name=c
-- @actor d name=d
INSERT INTO tickets (buyer) VALUES (:'name');

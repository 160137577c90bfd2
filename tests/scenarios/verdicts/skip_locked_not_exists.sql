-- expect: invariant
CREATE TABLE seats (id int PRIMARY KEY); INSERT INTO seats VALUES (1); CREATE TABLE tickets (seat int);
-- @invariant once
SELECT count(*) <= 1 FROM tickets;
-- @actor a
-- @actor b
INSERT INTO tickets SELECT id FROM seats s WHERE NOT EXISTS (SELECT FROM tickets WHERE seat = s.id) LIMIT 1 FOR UPDATE SKIP LOCKED;

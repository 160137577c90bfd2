-- expect: invariant
CREATE TABLE holds (seat int, expires_at timestamptz); CREATE TABLE tickets (seat int, who text); INSERT INTO holds VALUES (1, clock_timestamp() + interval '600 ms');
-- @actor a
BEGIN;
INSERT INTO tickets SELECT seat, 'a' FROM holds WHERE expires_at > now();
COMMIT;
-- @actor b
INSERT INTO tickets SELECT seat, 'b' FROM holds WHERE expires_at <= now() AND NOT EXISTS (SELECT FROM tickets);
-- @invariant rule 1
SELECT count(*) <= 1 FROM tickets;

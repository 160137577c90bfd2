-- expect: pass clock
CREATE TABLE leases (id int PRIMARY KEY, expires_at timestamptz, use_count int);
INSERT INTO leases VALUES (1, now() + interval '30 seconds', 0);
-- @actor a
-- @actor b
BEGIN;
SELECT use_count, date_trunc('year', now()) FROM leases WHERE expires_at > now() FOR UPDATE \gset
UPDATE leases SET use_count = :use_count + 1;
COMMIT;

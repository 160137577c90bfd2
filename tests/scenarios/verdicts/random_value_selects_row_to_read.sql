-- expect: invariant
-- One value of 12 reads the row that the other actor changes.
CREATE TABLE servers (id int PRIMARY KEY, is_up bool);
INSERT INTO servers SELECT g, true FROM generate_series(1, 12) g;
CREATE TABLE alerts (message text);
-- @actor a
SELECT 1 + floor(random() * 12)::int AS k \gset
INSERT INTO alerts SELECT 'down' FROM servers WHERE id = :k AND NOT is_up;
-- @actor b
UPDATE servers SET is_up = false WHERE id = 5;
UPDATE servers SET is_up = true WHERE id = 5;
-- @invariant the result is consistent
SELECT count(*) = 0 FROM alerts;

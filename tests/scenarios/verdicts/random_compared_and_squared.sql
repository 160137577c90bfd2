-- expect: invariant
-- One use of the random value is tracked, and the other must be sampled.
CREATE TABLE servers (id int PRIMARY KEY, is_up bool);
INSERT INTO servers SELECT id, true FROM generate_series(1, 40) id;
CREATE TABLE alerts (message text);
-- @actor monitor
SELECT CASE WHEN fraction > 0 THEN ceil(power(fraction, 2) * 40)::int ELSE 1 END AS server_id FROM (SELECT random() AS fraction) draw \gset
INSERT INTO alerts SELECT 'down' FROM servers WHERE id = :server_id AND NOT is_up;
-- @actor restart
UPDATE servers SET is_up = false WHERE id = 17;
UPDATE servers SET is_up = true WHERE id = 17;
-- @invariant no alert
SELECT count(*) = 0 FROM alerts;

-- expect: invariant
-- The branch has a probability of 1 in 10,000.
CREATE TABLE servers (id int PRIMARY KEY, is_up bool);
INSERT INTO servers SELECT id, true FROM generate_series(1, 40) id;
CREATE TABLE alerts (message text);
-- @actor monitor
SELECT CASE WHEN round(fraction::numeric, 4) = 0.4242 THEN 17 ELSE 1 END AS server_id FROM (SELECT random() AS fraction) draw \gset
INSERT INTO alerts SELECT 'down' FROM servers WHERE id = :server_id AND NOT is_up;
-- @actor restart
UPDATE servers SET is_up = false WHERE id = 17;
UPDATE servers SET is_up = true WHERE id = 17;
-- @invariant no alert
SELECT count(*) = 0 FROM alerts;

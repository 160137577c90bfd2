-- expect: anomaly
CREATE TABLE devices (id int PRIMARY KEY, beats int, seen_at timestamptz);
INSERT INTO devices VALUES (1, 0, '2020-01-01');

-- @actor a
-- @actor b
BEGIN;
UPDATE devices SET beats = beats + 1, seen_at = now() WHERE id = 1 AND seen_at < now();
COMMIT;

-- expect: anomaly
CREATE TABLE windows (id int PRIMARY KEY, n int, ends_at timestamptz);
INSERT INTO windows VALUES (1, 0, '2020-01-01');

-- @actor a
-- @actor b
BEGIN;
UPDATE windows SET n = n + (ends_at < now() + interval '1 hour')::int, ends_at = now() + interval '1 hour' WHERE id = 1;
COMMIT;

-- expect: anomaly
CREATE TABLE docs (id int PRIMARY KEY, edits int, updated_at timestamptz); INSERT INTO docs VALUES (1, 0, '2020-01-01');
-- @actor a
-- @actor b
BEGIN;
UPDATE docs SET edits = edits + 1, updated_at = now() WHERE id = 1 AND updated_at < now() + interval '50 ms';
COMMIT;

-- expect: anomaly
CREATE TABLE docs (id int PRIMARY KEY, edits int, version bigint); INSERT INTO docs VALUES (1, 0, 0);
-- @actor a
-- @actor b
BEGIN;
SELECT 1;
UPDATE docs SET edits = edits + 1, version = (extract(epoch FROM now()) * 1000)::bigint WHERE id = 1 AND version <= (extract(epoch FROM now()) * 1000)::bigint;
COMMIT;

-- expect: pass
CREATE TABLE docs (id int PRIMARY KEY, edits int, version bigint); INSERT INTO docs VALUES (1, 0, 0);
-- @actor a
-- @actor b
BEGIN;
SELECT id FROM docs FOR UPDATE;
UPDATE docs SET edits = edits + 1, version = (extract(epoch FROM clock_timestamp()) * 1000)::bigint WHERE id = 1 AND version <= (extract(epoch FROM clock_timestamp()) * 1000)::bigint;
COMMIT;

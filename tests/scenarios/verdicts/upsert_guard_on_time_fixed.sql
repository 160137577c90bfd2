-- expect: pass
CREATE TABLE visits (id int PRIMARY KEY, n int, at timestamptz);

-- @actor a
-- @actor b
BEGIN;
INSERT INTO visits VALUES (1, 1, now()) ON CONFLICT (id) DO UPDATE SET n = visits.n + 1, at = excluded.at;
COMMIT;

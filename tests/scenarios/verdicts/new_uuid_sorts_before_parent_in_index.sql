-- expect: deadlock
CREATE TABLE nodes (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), name text, n int DEFAULT 0); INSERT INTO nodes VALUES ('20000000-0000-4000-8000-000000000000', 'root', 0);
-- @actor a
INSERT INTO nodes (name) VALUES ('child');
BEGIN;
SELECT 1;
UPDATE nodes SET n = n + 1 WHERE name = 'root';
UPDATE nodes SET n = n + 1 WHERE name = 'child';
COMMIT;
-- @actor b
SELECT 1 FROM nodes ORDER BY id FOR UPDATE;

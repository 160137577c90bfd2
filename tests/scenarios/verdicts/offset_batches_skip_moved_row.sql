-- expect: anomaly
CREATE TABLE users (id int PRIMARY KEY, rank int, credit int); INSERT INTO users VALUES (1, 1, 0), (2, 2, 0);
-- @actor batches
BEGIN;
SELECT id FROM users ORDER BY rank LIMIT 1 OFFSET 0 \gset
UPDATE users SET credit = credit + 1 WHERE id = :id;
COMMIT;
BEGIN;
SELECT id FROM users ORDER BY rank LIMIT 1 OFFSET 1 \gset
UPDATE users SET credit = credit + 1 WHERE id = :id;
COMMIT;
-- @actor demote
UPDATE users SET rank = 3 WHERE id = 1;

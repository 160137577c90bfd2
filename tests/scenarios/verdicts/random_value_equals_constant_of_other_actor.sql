-- expect: invariant
CREATE TABLE users (n int);
-- @actor a
BEGIN;
INSERT INTO users SELECT k FROM (SELECT floor(random() * 10) AS k) r WHERE k NOT IN (SELECT n FROM users);
COMMIT;
-- @actor b
INSERT INTO users SELECT 3 WHERE 3 NOT IN (SELECT n FROM users);
-- @invariant values are unique
SELECT count(*) = count(DISTINCT n) FROM users;

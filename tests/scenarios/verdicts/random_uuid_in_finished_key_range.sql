-- expect: invariant
CREATE TABLE users (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), is_migrated bool DEFAULT false);
INSERT INTO users VALUES ('40000000-0000-0000-0000-000000000000'), ('60000000-0000-0000-0000-000000000000');
CREATE TABLE flags (is_on bool);
INSERT INTO flags VALUES (false);
-- @actor a
UPDATE users SET is_migrated = true WHERE id <= '40000000-0000-0000-0000-000000000000';
BEGIN;
LOCK users;
UPDATE users SET is_migrated = true WHERE id > '40000000-0000-0000-0000-000000000000';
UPDATE flags SET is_on = true;
COMMIT;
-- @actor b
BEGIN;
LOCK users;
INSERT INTO users (is_migrated) SELECT is_on FROM flags;
COMMIT;
-- @invariant every user is migrated
SELECT bool_and(is_migrated) FROM users;

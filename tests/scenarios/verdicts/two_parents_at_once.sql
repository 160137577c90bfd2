-- expect: deadlock foreign_key
CREATE TABLE users (id int PRIMARY KEY);
CREATE TABLE follows (fan int REFERENCES users, star int REFERENCES users);
INSERT INTO users VALUES (1), (2);
-- @actor follower
INSERT INTO follows VALUES (1, 2);
-- @actor admin
BEGIN;
SELECT FROM users WHERE id = 2 FOR UPDATE;
SELECT FROM users WHERE id = 1 FOR UPDATE;
COMMIT;

-- expect: pass
-- The invariant assumes one day, which even a serial order does not guarantee.
CREATE TABLE users (id int PRIMARY KEY, points int);
INSERT INTO users VALUES (1, 0);
CREATE TABLE check_ins (id serial, user_id int, day date DEFAULT CURRENT_DATE);
-- @actor phone
-- @actor laptop
BEGIN;
SELECT FROM users WHERE id = 1 FOR UPDATE;
SELECT count(*) = 0 AS is_first FROM check_ins WHERE user_id = 1 AND day = CURRENT_DATE \gset
\if :is_first
INSERT INTO check_ins (user_id) VALUES (1);
UPDATE users SET points = points + 5 WHERE id = 1;
\endif
COMMIT;
-- @invariant one reward
SELECT points = 5 FROM users;

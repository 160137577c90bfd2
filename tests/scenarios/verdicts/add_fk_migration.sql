-- expect: deadlock table_lock
CREATE TABLE users (id int PRIMARY KEY, n int); CREATE TABLE orders (id serial PRIMARY KEY, user_id int);
INSERT INTO users VALUES (1, 0);
-- @actor migrate
BEGIN;

ALTER TABLE orders ADD FOREIGN KEY (user_id) REFERENCES users;
COMMIT;
-- @actor app
BEGIN;
UPDATE users SET n = n + 1 WHERE id = 1;
INSERT INTO orders (user_id) VALUES (1);
COMMIT;

-- expect: error phantom
CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1);
CREATE TABLE roles (user_id int REFERENCES users, role text, PRIMARY KEY (user_id, role));
INSERT INTO roles VALUES (1, 'r');
-- @actor a
-- @actor b
BEGIN;

DELETE FROM roles WHERE user_id = 1;
INSERT INTO roles VALUES (1, 'r'), (1, 'w');
COMMIT;

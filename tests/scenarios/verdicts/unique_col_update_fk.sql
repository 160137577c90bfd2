-- expect: deadlock foreign_key
CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE); CREATE TABLE log (id serial, u int REFERENCES users);
INSERT INTO users VALUES (1, 'x');
-- @actor a e=a
-- @actor b e=b
BEGIN;

INSERT INTO log (u) VALUES (1);
UPDATE users SET email = :'e' WHERE id = 1;
COMMIT;

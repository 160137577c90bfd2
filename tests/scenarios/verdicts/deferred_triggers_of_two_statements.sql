-- expect: deadlock row_order
CREATE TABLE users (id int PRIMARY KEY, posts int);
INSERT INTO users VALUES (1, 0), (2, 0);
CREATE TABLE posts (author int);
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN UPDATE users SET posts = posts + 1 WHERE id = NEW.author; RETURN NULL; END$$;
CREATE CONSTRAINT TRIGGER tally AFTER INSERT ON posts DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION tally();
-- @actor a first=1 second=2
-- @actor b first=2 second=1
BEGIN;
INSERT INTO posts VALUES (:first);
INSERT INTO posts VALUES (:second);
COMMIT;

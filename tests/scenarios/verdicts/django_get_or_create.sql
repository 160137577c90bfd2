-- expect: pass
CREATE TABLE tags (id serial PRIMARY KEY, name text UNIQUE);
CREATE TABLE post_tags (id serial PRIMARY KEY, post int, tag_id int REFERENCES tags DEFERRABLE INITIALLY DEFERRED, UNIQUE (post, tag_id));
-- @actor a post=1
-- @actor b post=2
BEGIN;
SELECT id FROM tags WHERE name = 'pg' \gset
\if :{?id}
\else
SAVEPOINT s;
INSERT INTO tags (name) VALUES ('pg') RETURNING id \gset
\if :ERROR
ROLLBACK TO s;
SELECT id FROM tags WHERE name = 'pg' \gset
\else
RELEASE s;
\endif
\endif
INSERT INTO post_tags (post, tag_id) VALUES (:post, :id);
COMMIT;

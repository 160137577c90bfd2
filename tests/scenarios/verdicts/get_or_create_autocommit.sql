-- expect: pass
CREATE TABLE tags (id serial PRIMARY KEY, name text UNIQUE);
CREATE TABLE post_tags (post int, tag_id int REFERENCES tags);
-- @actor a post=1
-- @actor b post=2
SELECT id FROM tags WHERE name = 'pg' \gset
\if :{?id}
\else
INSERT INTO tags (name) VALUES ('pg') RETURNING id \gset
\if :ERROR
SELECT id FROM tags WHERE name = 'pg' \gset
\endif
\endif
INSERT INTO post_tags (post, tag_id) VALUES (:post, :id);

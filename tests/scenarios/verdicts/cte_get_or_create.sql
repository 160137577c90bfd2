-- expect: error
CREATE TABLE tags (id serial PRIMARY KEY, name text UNIQUE);
CREATE TABLE post_tags (post int, tag_id int NOT NULL REFERENCES tags);
-- @actor a post=1
-- @actor b post=2
WITH ins AS (INSERT INTO tags (name) VALUES ('pg') ON CONFLICT (name) DO NOTHING RETURNING id)
INSERT INTO post_tags VALUES (:post, (SELECT id FROM ins UNION ALL SELECT id FROM tags WHERE name = 'pg' LIMIT 1));

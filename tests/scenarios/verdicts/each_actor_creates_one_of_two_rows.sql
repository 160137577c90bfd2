-- expect: pass
CREATE TABLE tags (id serial PRIMARY KEY, name text UNIQUE);
CREATE TABLE taggings (id serial PRIMARY KEY, tag_id int UNIQUE);

-- @actor ana
INSERT INTO tags (name) VALUES ('green') ON CONFLICT DO NOTHING;
INSERT INTO taggings (tag_id) SELECT id FROM tags ON CONFLICT DO NOTHING;

-- @actor bo
INSERT INTO tags (name) VALUES ('green') ON CONFLICT DO NOTHING;
INSERT INTO taggings (tag_id) SELECT id FROM tags ON CONFLICT DO NOTHING;

-- expect: pass
-- Either actor may insert a tag, so the ids of a run follow neither actor's order.
CREATE TABLE tags (id serial PRIMARY KEY, name text UNIQUE);

-- @actor a
INSERT INTO tags (name) VALUES ('red') ON CONFLICT DO NOTHING;
INSERT INTO tags (name) VALUES ('green') ON CONFLICT DO NOTHING;
INSERT INTO tags (name) VALUES ('blue') ON CONFLICT DO NOTHING;

-- @actor b
INSERT INTO tags (name) VALUES ('blue') ON CONFLICT DO NOTHING;
INSERT INTO tags (name) VALUES ('green') ON CONFLICT DO NOTHING;
INSERT INTO tags (name) VALUES ('red') ON CONFLICT DO NOTHING;

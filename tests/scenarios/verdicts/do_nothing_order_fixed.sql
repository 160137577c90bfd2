-- expect: pass
CREATE TABLE tags (id serial PRIMARY KEY, name text UNIQUE);
-- @actor a t={x,y}
-- @actor b t={y,x}
INSERT INTO tags (name) SELECT unnest(:'t'::text[]) ORDER BY 1 ON CONFLICT DO NOTHING;

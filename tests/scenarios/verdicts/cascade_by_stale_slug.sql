-- expect: anomaly
CREATE TABLE pages (id int PRIMARY KEY, slug text UNIQUE, published bool); INSERT INTO pages VALUES (1, 'old', true);
-- @actor a
SELECT slug FROM pages WHERE id = 1 \gset
UPDATE pages SET published = false WHERE slug = :'slug';
-- @actor b
UPDATE pages SET slug = 'new' WHERE id = 1;

-- expect: deadlock
CREATE TABLE a (id int PRIMARY KEY, n int); INSERT INTO a SELECT g, 0 FROM generate_series(1, 2000) g; ANALYZE a;
CREATE TRIGGER z BEFORE UPDATE ON a FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
-- @actor x s=1 t=2
-- @actor y s=2 t=1
UPDATE a SET n = 0 FROM (VALUES (:s), (:t)) v(id) WHERE a.id = v.id;

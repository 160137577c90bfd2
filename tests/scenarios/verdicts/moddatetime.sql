-- expect: pass
CREATE EXTENSION moddatetime; CREATE EXTENSION "uuid-ossp"; CREATE EXTENSION pgcrypto;
CREATE TABLE t (id int PRIMARY KEY, n int, at timestamptz, u uuid DEFAULT uuid_generate_v4(), pw text, doc text, v tsvector); INSERT INTO t (id, n) VALUES (1, 0), (2, 0), (3, 0);
CREATE TRIGGER m BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION moddatetime(at);
CREATE TRIGGER v BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(v, 'pg_catalog.english', doc);
-- @actor a x=1 y=2
-- @actor b x=2 y=3
-- @actor c x=1 y=3
BEGIN;
UPDATE t SET n = n - 1, pw = crypt('x', gen_salt('md5')) WHERE id = :x;
UPDATE t SET n = n + 1 WHERE id = :y;
COMMIT;

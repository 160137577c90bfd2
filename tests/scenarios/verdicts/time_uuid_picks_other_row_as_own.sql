-- expect: anomaly
CREATE EXTENSION "uuid-ossp";
CREATE TABLE o (id uuid DEFAULT uuid_generate_v1(), who text);
CREATE TABLE l (who text, parent text);

-- @actor a me=a
-- @actor b me=b
INSERT INTO o (who) VALUES (:'me');
INSERT INTO l SELECT :'me', who FROM o ORDER BY substr(id::text, 16, 3), substr(id::text, 10, 4), left(id::text, 8) DESC LIMIT 1;

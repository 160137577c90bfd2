-- expect: anomaly
CREATE SEQUENCE down INCREMENT -1;
CREATE TABLE t (id int DEFAULT nextval('down'), who text, tag text);

-- @actor a me=a
-- @actor b me=b
BEGIN;
INSERT INTO t (who) VALUES (:'me');
UPDATE t SET tag = concat(tag, :'me') WHERE id = (SELECT min(id) FROM t);
COMMIT;

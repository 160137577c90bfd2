-- expect: invariant
CREATE SEQUENCE v;
CREATE TABLE doc (id int PRIMARY KEY, ver bigint, body text); INSERT INTO doc VALUES (1,0,'');
-- @invariant ok
SELECT ver = 2 FROM doc;
-- @actor a w=a
-- @actor b w=b
INSERT INTO doc VALUES (1, nextval('v'), :'w') ON CONFLICT (id) DO UPDATE SET ver = excluded.ver, body = excluded.body;

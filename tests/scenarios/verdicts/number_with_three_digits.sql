-- expect: pass
CREATE SEQUENCE s; CREATE TABLE inv (no text PRIMARY KEY DEFAULT 'INV-'||lpad(nextval('s')::text,3,'0'), who text);
-- @actor a w=a
-- @actor b w=b
BEGIN;
INSERT INTO inv(who) VALUES (:'w');
INSERT INTO inv(who) VALUES (:'w');
COMMIT;

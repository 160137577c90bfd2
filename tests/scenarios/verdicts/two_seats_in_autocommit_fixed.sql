-- expect: pass
CREATE TABLE seats (seat int PRIMARY KEY, who text);

-- @actor a me=a
-- @actor b me=b
BEGIN;
INSERT INTO seats VALUES (1, :'me');
INSERT INTO seats VALUES (2, :'me');
COMMIT;

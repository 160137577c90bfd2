-- expect: error
CREATE TABLE hook (id int PRIMARY KEY, active boolean); INSERT INTO hook VALUES (1,true);
CREATE TABLE delivery (hook int REFERENCES hook ON DELETE CASCADE);
-- @actor a
INSERT INTO delivery SELECT id FROM hook WHERE active;
-- @actor b
UPDATE hook SET active = false WHERE id = 1;
DELETE FROM hook WHERE id = 1;

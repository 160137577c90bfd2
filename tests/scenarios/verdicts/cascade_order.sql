-- expect: deadlock foreign_key
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE, v int);
INSERT INTO parent VALUES (1);
INSERT INTO child VALUES (1, 1, 0), (2, 1, 0);
-- @actor remover
DELETE FROM parent WHERE id = 1;
-- @actor editor
BEGIN;
UPDATE child SET v = 1 WHERE id = 2;
UPDATE child SET v = 1 WHERE id = 1;
COMMIT;

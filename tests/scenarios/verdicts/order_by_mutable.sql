-- expect: deadlock batch_update
CREATE TABLE s (id int PRIMARY KEY, prio int);
INSERT INTO s VALUES (1, 1), (2, 2);
-- @actor a
-- @actor b
SELECT id FROM s ORDER BY prio FOR UPDATE;
-- @actor c
UPDATE s SET prio = 3 WHERE id = 1;

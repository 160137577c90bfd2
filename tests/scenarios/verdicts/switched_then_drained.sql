-- expect: invariant
CREATE TABLE cfg (id int PRIMARY KEY, open_batch int); INSERT INTO cfg VALUES (1,1);
CREATE TABLE batch (id int PRIMARY KEY, total int, settled int); INSERT INTO batch VALUES (1,0),(2,0);
-- @invariant ok
SELECT total = settled FROM batch WHERE id = 1;
-- @actor a
UPDATE batch SET total = total + 10 WHERE id = (SELECT open_batch FROM cfg WHERE id = 1);
-- @actor b
UPDATE cfg SET open_batch = 2 WHERE id = 1;
UPDATE batch SET settled = total WHERE id = 1;

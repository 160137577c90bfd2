-- expect: deadlock batch_update
CREATE TABLE o (id int PRIMARY KEY, u int); CREATE TABLE u (id int PRIMARY KEY);
INSERT INTO o VALUES (1, 1); INSERT INTO u VALUES (1);
-- @actor a
SELECT FROM o JOIN u ON u.id = o.u WHERE o.id = 1 FOR UPDATE;
-- @actor b
SELECT FROM u JOIN o ON u.id = o.u WHERE u.id = 1 FOR UPDATE;

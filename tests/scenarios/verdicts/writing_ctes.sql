-- expect: deadlock
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE u (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
INSERT INTO u VALUES (1, 0);
-- @actor a one=t other=u
-- @actor b one=u other=t
WITH first AS (UPDATE :one SET v = v + 1 WHERE id = 1 RETURNING id)
UPDATE :other SET v = v + 1 WHERE id = (SELECT id FROM first);

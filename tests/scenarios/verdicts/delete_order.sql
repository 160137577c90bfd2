-- expect: deadlock batch_update
-- The waiter finds every row deleted when it resumes, so only its lock wait identifies the pause point.
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t SELECT generate_series(1, 4);
-- @actor up way=ASC
-- @actor down way=DESC
DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY id :way FOR UPDATE);

-- The withdrawal matches only the deposit's new version of the row.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
-- @actor withdrawal
UPDATE t SET v = v - 1 WHERE id = 1 AND v > 0;
-- @actor deposit
UPDATE t SET v = v + 1 WHERE id = 1;

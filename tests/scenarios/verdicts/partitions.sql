-- expect: deadlock batch_update
CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (1, 0), (11, 0);
-- @actor batch
UPDATE t SET v = v + 1;
-- @actor single
BEGIN;
UPDATE high SET v = v + 1 WHERE id = 11;
UPDATE low SET v = v + 1 WHERE id = 1;
COMMIT;

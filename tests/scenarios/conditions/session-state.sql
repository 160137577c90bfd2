-- Only the setting shows whether a has read the row before or after b's update.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 100), (2, 1);
-- @allow anomaly
-- @actor a
DO $$BEGIN PERFORM set_config('work_mem', v || 'kB', false) FROM t WHERE id = 1; END$$;
UPDATE t SET v = v * 2 WHERE id = 2;
UPDATE t SET v = v * 3 WHERE id = 2;
SELECT current_setting('work_mem');
-- @actor b
UPDATE t SET v = 200 WHERE id = 1;
UPDATE t SET v = v + 5 WHERE id = 2;
UPDATE t SET v = v + 7 WHERE id = 2;

-- expect: pass
CREATE TABLE meter (id int PRIMARY KEY, total int, bucket timestamptz); INSERT INTO meter VALUES (1, 0, '2020-01-01');
-- @actor a
-- @actor b
BEGIN;
SELECT id FROM meter FOR UPDATE;
UPDATE meter SET total = total + 1, bucket = date_trunc('second', clock_timestamp()) WHERE id = 1 AND bucket <= date_trunc('second', clock_timestamp());
COMMIT;

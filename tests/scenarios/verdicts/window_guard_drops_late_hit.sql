-- expect: anomaly
CREATE TABLE meter (id int PRIMARY KEY, total int, bucket timestamptz); INSERT INTO meter VALUES (1, 0, '2020-01-01');
-- @actor a
-- @actor b
BEGIN;
SELECT 1;
UPDATE meter SET total = total + 1, bucket = date_trunc('second', now()) WHERE id = 1 AND bucket <= date_trunc('second', now());
COMMIT;

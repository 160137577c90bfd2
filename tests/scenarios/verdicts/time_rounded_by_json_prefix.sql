-- expect: anomaly
CREATE TABLE meter (id int PRIMARY KEY, total int, bucket text);
INSERT INTO meter VALUES (1, 0, '2020');
-- @actor a
-- @actor b
BEGIN;
SELECT 1;
UPDATE meter SET total = total + 1, bucket = substr(to_json(now())::text, 2, 19) WHERE id = 1 AND bucket <= substr(to_json(now())::text, 2, 19);
COMMIT;

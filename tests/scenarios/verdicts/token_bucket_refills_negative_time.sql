-- expect: anomaly
CREATE TABLE buckets (id int PRIMARY KEY, at timestamptz, is_clock_reversed bool); INSERT INTO buckets VALUES (1, '2020-01-01', false);
-- @actor a
-- @actor b
BEGIN;
UPDATE buckets SET is_clock_reversed = is_clock_reversed OR round(extract(epoch FROM now() - at) * 1000) < 0, at = now() WHERE id = 1;
COMMIT;

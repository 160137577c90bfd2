-- expect: anomaly
CREATE TABLE meter (id int PRIMARY KEY, total int, bucket timestamptz(0));
INSERT INTO meter VALUES (1, 0, '2020-01-01');
-- @actor a
-- @actor b
BEGIN;
UPDATE meter m SET total = m.total + 1, bucket = r.bucket FROM jsonb_populate_record(NULL::meter, jsonb_build_object('bucket', now())) r WHERE m.bucket <= r.bucket;
COMMIT;

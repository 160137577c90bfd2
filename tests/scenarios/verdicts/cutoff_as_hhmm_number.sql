-- expect: invariant
-- A payment that began before 17:00 commits after the batch.
CREATE TABLE payments (id int);
CREATE TABLE batches (payment_count int);
-- @actor payment
BEGIN;
INSERT INTO payments SELECT 1 WHERE to_char(now(), 'HH24MI')::int < 1700;
COMMIT;
-- @actor batch
INSERT INTO batches SELECT count(*) FROM payments HAVING to_char(now(), 'HH24MI')::int >= 1700;
-- @invariant the batch has every payment
SELECT NOT EXISTS (SELECT FROM batches WHERE payment_count <> (SELECT count(*) FROM payments));

-- expect: invariant
-- A payment from before 17:00 commits after the batch has closed.
CREATE TABLE payments (id int);
CREATE TABLE batches (payment_count int);
-- @actor a
BEGIN;
INSERT INTO payments SELECT 1 WHERE LOCALTIME < '17:00';
COMMIT;
-- @actor b
INSERT INTO batches SELECT count(*) FROM payments HAVING NOT (LOCALTIME < '17:00');
-- @invariant the result is consistent
SELECT NOT EXISTS (SELECT FROM batches WHERE payment_count <> (SELECT count(*) FROM payments));

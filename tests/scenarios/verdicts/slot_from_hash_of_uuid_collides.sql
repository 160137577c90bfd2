-- expect: anomaly
CREATE TABLE slots (id int PRIMARY KEY, n int); INSERT INTO slots SELECT generate_series(0, 31), 0;
-- @actor a
-- @actor b
SELECT hashtext(gen_random_uuid()::text) & 31 AS slot \gset
SELECT n FROM slots WHERE id = :slot \gset
UPDATE slots SET n = :n + 1 WHERE id = :slot;

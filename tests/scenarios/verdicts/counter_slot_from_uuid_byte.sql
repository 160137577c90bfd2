-- expect: invariant
CREATE TABLE slots (id int PRIMARY KEY, n int); INSERT INTO slots SELECT g, 0 FROM generate_series(0, 7) g;

-- @actor a
-- @actor b
SELECT id, n FROM slots WHERE id = (SELECT get_byte(uuid_send(gen_random_uuid()), 0) % 8) \gset
UPDATE slots SET n = :n + 1 WHERE id = :id;

-- @invariant rule 1
SELECT sum(n) = 2 FROM slots;

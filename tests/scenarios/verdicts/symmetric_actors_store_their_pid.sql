-- expect: invariant
-- @allow anomaly
CREATE TABLE l (id int PRIMARY KEY, owner int, n int, v bigint);
INSERT INTO l VALUES (1, 0, 0, 0);
-- @actor a
-- @actor b
UPDATE l SET owner = pg_backend_pid() WHERE id = 1;
UPDATE l SET n = n + 1 WHERE id = 1;
UPDATE l SET v = v * 100 + n * 2 + (owner = pg_backend_pid())::int WHERE id = 1;
UPDATE l SET v = v * 100 + n * 2 + (owner = pg_backend_pid())::int WHERE id = 1;
-- @invariant the results are not those of one late order
SELECT v <> 3040504 FROM l;

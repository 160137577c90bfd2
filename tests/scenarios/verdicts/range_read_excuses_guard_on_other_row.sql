-- expect: anomaly
CREATE TABLE t (id int PRIMARY KEY, state text, n int);
INSERT INTO t VALUES (1, 'open', 0), (5, 'open', 0);

-- @actor a
SELECT state FROM t WHERE id < 2 \gset
UPDATE t SET n = n + 1 WHERE id = 5 AND state = 'open';

-- @actor b
UPDATE t SET state = 'busy' WHERE id = 5;
UPDATE t SET state = 'open' WHERE id = 5;

-- expect: anomaly
CREATE TABLE t (id serial PRIMARY KEY);

-- @actor a
INSERT INTO t DEFAULT VALUES;
SELECT max(id) + 10 AS top FROM t \gset
SELECT setval('t_id_seq', :top);

-- @actor b
BEGIN;
INSERT INTO t VALUES (500);
SELECT setval('t_id_seq', 500);
COMMIT;

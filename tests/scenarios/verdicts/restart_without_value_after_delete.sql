-- expect: anomaly
CREATE TABLE t (id serial PRIMARY KEY);

-- @actor a
DELETE FROM t;
ALTER SEQUENCE t_id_seq RESTART;

-- @actor b
INSERT INTO t DEFAULT VALUES;

-- expect: anomaly
CREATE TABLE t (id serial, who text);

-- @actor a
SELECT nextval('t_id_seq') AS id \gset
INSERT INTO t VALUES (:id, 'a');

-- @actor b
TRUNCATE t RESTART IDENTITY;

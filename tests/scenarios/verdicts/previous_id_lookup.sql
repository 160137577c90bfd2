-- expect: anomaly
CREATE TABLE chain (id serial PRIMARY KEY, depth int); INSERT INTO chain (depth) VALUES (0);

-- @actor a
-- @actor b
BEGIN;
SELECT nextval('chain_id_seq') AS id \gset
INSERT INTO chain VALUES (:id, (SELECT depth + 1 FROM chain WHERE id = :id - 1));
COMMIT;

-- expect: anomaly
CREATE TABLE t (r int4range, CONSTRAINT t_r_excl EXCLUDE USING gist (r WITH &&));
CREATE TABLE cfg (op text);
INSERT INTO cfg VALUES ('&&');

-- @actor a
SELECT op FROM cfg \gset
BEGIN;
LOCK t;
ALTER TABLE t DROP CONSTRAINT t_r_excl, ADD EXCLUDE USING gist (r WITH :op);
COMMIT;

-- @actor b
BEGIN;
LOCK t;
UPDATE cfg SET op = '=';
ALTER TABLE t DROP CONSTRAINT t_r_excl, ADD EXCLUDE USING gist (r WITH =);
COMMIT;

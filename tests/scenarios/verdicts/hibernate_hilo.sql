-- expect: pass
CREATE SEQUENCE hibernate_sequence INCREMENT 50;
CREATE TABLE t (id bigint PRIMARY KEY, who text); CREATE TABLE c (id bigint PRIMARY KEY, t bigint REFERENCES t);
-- @actor a w=a
-- @actor b w=b
BEGIN;
SELECT nextval('hibernate_sequence') AS x \gset
SELECT nextval('hibernate_sequence') AS y \gset
INSERT INTO t VALUES (:x, :'w'), (:x + 1, :'w');
INSERT INTO c VALUES (:y, :x);
COMMIT;

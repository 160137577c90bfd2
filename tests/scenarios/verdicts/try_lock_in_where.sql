-- expect: invariant
CREATE TABLE jobs (id int PRIMARY KEY); INSERT INTO jobs VALUES (1); CREATE TABLE done (id int);
-- @invariant once
SELECT count(*) <= 1 FROM done;
-- @actor a
-- @actor b
BEGIN;
SELECT id FROM jobs WHERE pg_try_advisory_xact_lock(id) LIMIT 1 \gset
\if :{?id}
INSERT INTO done VALUES (:id);
DELETE FROM jobs WHERE id = :id;
\endif
COMMIT;

-- expect: pass
CREATE TABLE subs (id int PRIMARY KEY, customer int, active boolean);
CREATE INDEX ON subs (customer) WHERE active;
INSERT INTO subs SELECT g, g / 2, g > 3 FROM generate_series(2, 2000) g;
ANALYZE subs;

-- @actor a id=2
-- @actor b id=3
BEGIN;
SELECT pg_advisory_xact_lock(1);
SELECT NOT EXISTS (SELECT FROM subs WHERE customer = 1 AND active) AS ok \gset
\if :ok
  UPDATE subs SET active = true WHERE id = :id;
\endif
COMMIT;

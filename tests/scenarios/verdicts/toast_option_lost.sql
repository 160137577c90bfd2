-- expect: anomaly
CREATE TABLE t (body text) WITH (toast.autovacuum_vacuum_threshold = 10);

-- @actor a
-- @actor b
SELECT split_part(o.reloptions[1], '=', 2)::int * 2 AS n FROM pg_class c JOIN pg_class o ON o.oid = c.reltoastrelid WHERE c.relname = 't' \gset
ALTER TABLE t SET (toast.autovacuum_vacuum_threshold = :n);

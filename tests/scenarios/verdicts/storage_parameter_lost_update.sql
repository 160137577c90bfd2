-- expect: anomaly
CREATE TABLE t (x int) WITH (fillfactor = 90);

-- @actor a
-- @actor b
SELECT split_part(reloptions[1], '=', 2)::int - 10 AS f FROM pg_class WHERE oid = 't'::regclass \gset
ALTER TABLE t SET (fillfactor = :f);

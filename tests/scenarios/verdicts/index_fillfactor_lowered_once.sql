-- expect: anomaly
CREATE TABLE t (n int);
CREATE INDEX t_n_idx ON t (n) WITH (fillfactor = 90);

-- @actor a
-- @actor b
SELECT split_part(reloptions[1], '=', 2)::int - 10 AS f FROM pg_class WHERE relname = 't_n_idx' \gset
ALTER INDEX t_n_idx SET (fillfactor = :f);

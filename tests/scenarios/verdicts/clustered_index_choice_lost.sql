-- expect: anomaly
CREATE TABLE t (x int, y int, z int);
CREATE INDEX i0 ON t (x);
CREATE INDEX i1 ON t (y);
CREATE INDEX i2 ON t (z);
ALTER TABLE t CLUSTER ON i0;

-- @actor a
-- @actor b
SELECT 'i' || right(indexrelid::regclass::text, 1)::int + 1 AS i FROM pg_index WHERE indisclustered AND indrelid = 't'::regclass \gset
ALTER TABLE t CLUSTER ON :i;

-- expect: anomaly
CREATE TABLE t (s text); CREATE INDEX lowered ON t (lower(s)); ALTER INDEX lowered ALTER 1 SET STATISTICS 100;
-- @actor a
-- @actor b
SELECT attstattarget * 2 AS n FROM pg_attribute WHERE attrelid = 'lowered'::regclass \gset
BEGIN;
LOCK t;
ALTER INDEX lowered ALTER 1 SET STATISTICS :n;
COMMIT;

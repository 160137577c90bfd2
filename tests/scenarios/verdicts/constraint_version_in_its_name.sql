-- expect: anomaly
CREATE TABLE t (n int CONSTRAINT limit_v1 CHECK (n > 0));

-- @actor a
-- @actor b
SELECT 'limit_v' || (right(conname, 1)::int + 1) AS new FROM pg_constraint WHERE conrelid = 't'::regclass \gset
BEGIN;
LOCK t;
SELECT conname AS old FROM pg_constraint WHERE conrelid = 't'::regclass \gset
ALTER TABLE t DROP CONSTRAINT :old, ADD CONSTRAINT :new CHECK (n > 0);
COMMIT;

-- expect: anomaly
CREATE TYPE level AS ENUM ('low', 'high');
-- @actor a
-- @actor b
SELECT string_agg(quote_literal(enumlabel), ',' ORDER BY enumsortorder DESC) AS labels FROM pg_enum \gset
BEGIN;
SELECT pg_advisory_xact_lock(1);
DROP TYPE level;
CREATE TYPE level AS ENUM (:labels);
COMMIT;

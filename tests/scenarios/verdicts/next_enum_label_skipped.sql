-- expect: anomaly
CREATE TYPE level AS ENUM ('v1');

-- @actor a
-- @actor b
SELECT 'v' || count(*) + 1 AS name FROM pg_enum \gset
ALTER TYPE level ADD VALUE IF NOT EXISTS :'name';

-- expect: anomaly
CREATE TABLE users (email text); CREATE UNIQUE INDEX users_email_key ON users (email);
-- @actor a
SELECT EXISTS (SELECT FROM pg_constraint WHERE conname = 'users_email_key') AS attached \gset
BEGIN;
LOCK users;
ALTER TABLE users DROP CONSTRAINT IF EXISTS users_email_key;
DROP INDEX IF EXISTS users_email_key;
CREATE UNIQUE INDEX users_email_key ON users (email);
\if :attached
ALTER TABLE users ADD CONSTRAINT users_email_key UNIQUE USING INDEX users_email_key;
\endif
COMMIT;
-- @actor b
ALTER TABLE users ADD CONSTRAINT users_email_key UNIQUE USING INDEX users_email_key;

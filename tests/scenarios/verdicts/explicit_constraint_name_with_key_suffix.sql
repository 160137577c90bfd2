-- expect: anomaly
-- The name ends as a generated one does, and is compared anyway.
CREATE TABLE users (email text CONSTRAINT email_v1_key UNIQUE);
CREATE TABLE versions (n text);
INSERT INTO versions VALUES ('email_v1_key');
-- @actor a
SELECT n FROM versions \gset
BEGIN;
DROP TABLE users;
CREATE TABLE users (email text CONSTRAINT :"n" UNIQUE);
COMMIT;
-- @actor b
BEGIN;
UPDATE versions SET n = 'email_v2_key';
ALTER TABLE users RENAME CONSTRAINT email_v1_key TO email_v2_key;
COMMIT;

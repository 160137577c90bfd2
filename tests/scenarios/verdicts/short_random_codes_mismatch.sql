-- expect: anomaly
CREATE EXTENSION pgcrypto;
CREATE TABLE users (id int PRIMARY KEY, code text);
CREATE TABLE mails (id int PRIMARY KEY, code text);
INSERT INTO users VALUES (1);
INSERT INTO mails VALUES (1);

-- @actor a
-- @actor b
SELECT encode(gen_random_bytes(3), 'hex') AS t \gset
UPDATE users SET code = :'t';
UPDATE mails SET code = :'t';

-- expect: anomaly
CREATE TABLE users (id serial PRIMARY KEY);
INSERT INTO users DEFAULT VALUES;

-- @actor a
SELECT max(id) AS m FROM users \gset
SELECT setval('users_id_seq', :m);

-- @actor b
INSERT INTO users DEFAULT VALUES;

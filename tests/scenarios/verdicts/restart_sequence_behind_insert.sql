-- expect: anomaly
CREATE TABLE users (id serial PRIMARY KEY);
INSERT INTO users DEFAULT VALUES;

-- @actor a
SELECT max(id) + 1 AS m FROM users \gset
ALTER SEQUENCE users_id_seq RESTART WITH :m;

-- @actor b
INSERT INTO users DEFAULT VALUES;

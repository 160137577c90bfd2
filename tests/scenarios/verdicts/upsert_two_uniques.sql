-- expect: error
CREATE TABLE u (id int PRIMARY KEY, email text UNIQUE, n int);
-- @actor a
-- @actor b
INSERT INTO u VALUES (1, 'a@x', 1) ON CONFLICT (id) DO UPDATE SET n = u.n + 1;

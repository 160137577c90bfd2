-- expect: deadlock table_lock
CREATE TABLE a (id int); CREATE TABLE b (id int);
-- @actor m
TRUNCATE a, b;
-- @actor r
SELECT * FROM b, a;

-- expect: deadlock table_lock
CREATE TABLE t (id int);
CREATE TABLE u (id int);
-- @actor migration
BEGIN;
LOCK t, u;
COMMIT;
-- @actor traffic
BEGIN;
SELECT FROM u;
SELECT FROM t;
COMMIT;

-- expect: deadlock table_lock
-- The server reports this deadlock at once, without a wait.
CREATE TABLE t (id int PRIMARY KEY, n int);
-- @actor ana
-- @actor bo
BEGIN;
SELECT FROM t;
LOCK t;
COMMIT;

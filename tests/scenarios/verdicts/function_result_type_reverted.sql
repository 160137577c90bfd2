-- expect: anomaly
CREATE TABLE t (id int);
CREATE FUNCTION top() RETURNS int LANGUAGE sql AS 'SELECT max(id) FROM t';

-- @actor a
SELECT atttypid::regtype AS type FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'id' \gset
BEGIN;
LOCK t;
DROP FUNCTION top();
CREATE FUNCTION top() RETURNS :type LANGUAGE sql AS 'SELECT max(id) FROM t';
COMMIT;

-- @actor b
BEGIN;
LOCK t;
ALTER TABLE t ALTER id TYPE bigint;
DROP FUNCTION top();
CREATE FUNCTION top() RETURNS bigint LANGUAGE sql AS 'SELECT max(id) FROM t';
COMMIT;

-- The GRANT takes no lock on the table, so only the catalog links the two statements.
CREATE TABLE t (id int);
-- @actor writer
GRANT SELECT ON t TO pg_monitor;
-- @actor reader
SELECT has_table_privilege('pg_monitor', 't', 'SELECT');

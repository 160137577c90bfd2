-- The user's tables and materialized views whose rows the current role may read.
SELECT oid,
       oid::pg_catalog.regclass AS name,
       relkind = 'r' AS is_table,
       pg_catalog.has_table_privilege(oid, 'TRIGGER') AS may_add_trigger,
       pg_catalog.row_security_active(oid) AS has_forced_row_security
FROM pg_catalog.pg_class
WHERE oid >= 16384 AND relkind IN ('r', 'm') AND relispopulated AND relpersistence <> 't'
  AND pg_catalog.has_schema_privilege(relnamespace, 'USAGE') AND pg_catalog.has_table_privilege(oid, 'SELECT')
  AND (NOT pg_catalog.row_security_active(oid) OR pg_catalog.pg_has_role(relowner, 'USAGE'))

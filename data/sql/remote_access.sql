-- The objects of the current database through which a statement can connect to another server.
-- file_fdw counts only if one of its tables runs a program.
SELECT 'foreign data wrapper' AS kind, wrapper.oid, fdwname AS name
FROM pg_catalog.pg_foreign_data_wrapper AS wrapper
JOIN pg_catalog.pg_proc AS handler ON handler.oid = fdwhandler
WHERE handler.probin IS NOT NULL
  AND (handler.prosrc <> 'file_fdw_handler'
       OR EXISTS (SELECT FROM pg_catalog.pg_foreign_table, pg_catalog.pg_options_to_table(ftoptions)
                  WHERE option_name = 'program'))
UNION ALL
-- 16384 is the first OID of objects that initdb did not create.
SELECT 'function', oid, proname
FROM pg_catalog.pg_proc
WHERE oid >= 16384 AND probin IS NOT NULL AND prosrc IN ('dblink_connect', 'dblink_exec', 'dblink_record')

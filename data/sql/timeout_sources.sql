-- The routine definitions and the settings that may give a statement a timeout, as text.
SELECT definition
FROM (SELECT pg_catalog.concat(prosrc, ' ', proconfig) FROM pg_catalog.pg_proc WHERE oid >= 16384
      UNION ALL
      SELECT name || '=' || setting FROM pg_catalog.pg_settings
      UNION ALL
      SELECT setconfig::text FROM pg_catalog.pg_db_role_setting
      WHERE setdatabase IN (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()))
        AND setrole IN (0, (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = session_user))) AS source(definition)
WHERE definition ~* '_timeout'

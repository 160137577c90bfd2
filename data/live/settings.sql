-- The results are read by src/command/doctor/settings.c, in this order.

-- Server-wide values; NULL where an override of this connection hides them.
SELECT name,
       CASE WHEN source NOT IN ('global', 'database', 'user', 'database user', 'client')
            THEN current_setting(name) END,
       source = 'command line'
FROM pg_settings
WHERE name IN ('log_lock_waits', 'deadlock_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout',
               'transaction_timeout', 'log_line_prefix', 'log_destination', 'logging_collector',
               'log_error_verbosity', 'log_min_messages', 'track_activities', 'track_counts', 'allow_alter_system');

-- Overrides from ALTER ROLE and ALTER DATABASE.
SELECT lower(split_part(pair, '=', 1)), substr(pair, strpos(pair, '=') + 1), rolname, datname
FROM pg_db_role_setting
     LEFT JOIN pg_roles ON pg_roles.oid = setrole
     LEFT JOIN pg_database ON pg_database.oid = setdatabase,
     unnest(setconfig) AS pair
ORDER BY rolname NULLS FIRST, datname NULLS FIRST;

-- Databases without an idle_in_transaction_session_timeout override, either their own or one for each
-- non-superuser role that may connect. The database "postgres" counts only if it is the only one, or if it is
-- the connected database and has tables.
WITH databases AS (SELECT oid, datname FROM pg_database WHERE datallowconn AND NOT datistemplate),
     overrides AS (SELECT setrole, setdatabase FROM pg_db_role_setting, unnest(setconfig) AS pair
                   WHERE lower(split_part(pair, '=', 1)) = 'idle_in_transaction_session_timeout')
SELECT datname
FROM databases AS d
WHERE (datname <> 'postgres' OR (SELECT count(*) FROM databases) = 1
       OR datname = current_database() AND EXISTS (SELECT FROM pg_class WHERE oid >= 16384 AND relkind = 'r'))
  AND (0::oid, d.oid) NOT IN (SELECT * FROM overrides)
  AND NOT coalesce((SELECT bool_and((r.oid, 0::oid) IN (SELECT * FROM overrides)
                                    OR (r.oid, d.oid) IN (SELECT * FROM overrides))
                    FROM pg_roles AS r
                    WHERE rolcanlogin AND NOT rolsuper AND has_database_privilege(r.oid, d.oid, 'CONNECT')), false)
ORDER BY datname;

-- Application roles, with the databases that they may connect to. An application role can log in, is not a
-- replication role, and is not a member of a maintenance role: a superuser, pg_maintain, or the owner of a
-- relation, schema or database. pg_shdepend lists the owners in all databases. The MAINTAIN privilege and the
-- CREATE privilege on a schema are visible only in the connected database. Temporary tables do not count, but
-- outside the connected database they cannot be told from others.
WITH maintenance_roles AS MATERIALIZED (
         SELECT oid FROM pg_roles WHERE rolsuper OR rolname = 'pg_maintain'
         UNION SELECT refobjid FROM pg_shdepend
               WHERE deptype = 'o'
                 AND classid IN ('pg_class'::regclass, 'pg_namespace'::regclass, 'pg_database'::regclass)
                 AND NOT (dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
                          AND classid = 'pg_class'::regclass
                          AND objid IN (SELECT oid FROM pg_class WHERE relpersistence = 't'))
         UNION SELECT grantee FROM pg_class, aclexplode(relacl) WHERE privilege_type = 'MAINTAIN' AND grantee <> 0
         UNION SELECT grantee FROM pg_namespace, aclexplode(nspacl) WHERE privilege_type = 'CREATE' AND grantee <> 0
         UNION SELECT grantee FROM pg_database, aclexplode(datacl) WHERE privilege_type = 'CREATE' AND grantee <> 0),
     application_roles AS MATERIALIZED (
         SELECT oid, rolname FROM pg_roles AS r
         WHERE rolcanlogin AND NOT rolreplication
           AND NOT EXISTS (SELECT FROM maintenance_roles AS m WHERE pg_has_role(r.oid, m.oid, 'MEMBER')))
SELECT rolname, datname
FROM application_roles AS r, pg_database AS d
WHERE datallowconn AND NOT datistemplate AND has_database_privilege(r.oid, d.oid, 'CONNECT')
ORDER BY rolname, datname;

SELECT datname, deadlocks, xact_commit, to_char(stats_reset, 'YYYY-MM-DD HH24:MI TZ')
FROM pg_stat_database WHERE deadlocks > 0 AND datname IS NOT NULL ORDER BY deadlocks DESC

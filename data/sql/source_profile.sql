-- Describes the user's server, in one row. The columns are ProfileColumn in src/pg/server/source.c, and
-- source_roles.sql and source_database.sql read the last one.
-- $1 is --role or NULL, $2 the connection's "options" parameter, $3 true with --template, and $4 the custom settings
-- of the configuration files as a JSON object.
WITH database AS (
    -- The locale columns differ between versions.
    SELECT *, to_jsonb(pg_database) AS columns FROM pg_database WHERE datname = current_database()
), stored_setting AS (
    SELECT lower(option_name) AS name, option_value AS value, rolname,
           (setdatabase <> 0)::int + 2 * (setrole <> 0)::int AS precedence
    FROM pg_db_role_setting LEFT JOIN pg_roles ON pg_roles.oid = setrole, pg_options_to_table(setconfig)
    WHERE setdatabase IN (0, (SELECT oid FROM database))
), setting (name, value, precedence) AS (
    -- pg_settings omits custom settings such as app.tenant, so they are read from where they are defined.
    SELECT lower(key), value, -1 FROM jsonb_each_text($4::jsonb)
    UNION ALL
    SELECT name, value, precedence FROM stored_setting
    WHERE name LIKE '%.%' AND coalesce(rolname = session_user, true)
    UNION ALL
    SELECT lower(match[1]), current_setting(match[1], true), 4
    FROM regexp_matches($2::text, '(\w+(?:\.\w+)+)=', 'g') AS match
    UNION ALL
    -- reset_val is the value at the start of the session.
    SELECT lower(name), CASE WHEN context IN ('user', 'superuser') THEN reset_val END, 5 FROM pg_settings
    UNION ALL
    SELECT name, value, 6 + precedence FROM stored_setting WHERE rolname = $1::text AND rolname <> session_user
)
SELECT (SELECT rolname FROM pg_roles WHERE oid = 10),
       session_user,
       format('ENCODING %L LC_COLLATE %L LC_CTYPE %L', pg_encoding_to_char(encoding), datcollate, datctype) ||
       CASE columns->>'datlocprovider'
           WHEN 'i' THEN format(' LOCALE_PROVIDER icu ICU_LOCALE %L',
                                coalesce(columns->>'datlocale', columns->>'daticulocale')) ||
                         coalesce(' ICU_RULES ' || quote_literal(columns->>'daticurules'), '')
           WHEN 'b' THEN format(' LOCALE_PROVIDER builtin BUILTIN_LOCALE %L', columns->>'datlocale')
           ELSE ''
       END,
       jsonb_build_object(
           'login_role', session_user,
           'current_role', current_user,
           'actor_role', $1::text,
           -- The role owns the database, so that the setup can create objects. A superuser does not need that.
           'owner', CASE WHEN $3::bool AND (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)
                         THEN pg_get_userbyid(datdba) ELSE current_user END,
           'roles', (SELECT jsonb_agg(role ORDER BY rolname)
                     FROM (SELECT rolname, rolsuper, rolinherit, rolcreaterole, rolcreatedb, rolcanlogin, rolbypassrls
                           FROM pg_roles WHERE oid <> 10 AND rolname !~ '^pg_') AS role),
           'memberships', (SELECT jsonb_agg(to_jsonb(pg_auth_members) ||
                                            jsonb_build_object('role_name', pg_get_userbyid(roleid),
                                                               'member_name', pg_get_userbyid(member)))
                           FROM pg_auth_members WHERE pg_get_userbyid(member) !~ '^pg_'),
           'settings', (SELECT jsonb_object_agg(name, value)
                        FROM (SELECT DISTINCT ON (name) name, value FROM setting ORDER BY name, precedence DESC)
                            AS effective_setting
                        WHERE value IS NOT NULL),
           'relations', (SELECT jsonb_agg(relation)
                         FROM (SELECT format('%I.%I', nspname, relname) AS name, relpages, reltuples, relallvisible,
                                      pg_relation_size(pg_class.oid) / current_setting('block_size')::int AS page_count,
                                      relkind <> 'i' AND (nspname, relname) IN (SELECT schemaname, tablename FROM pg_stats)
                                          AS has_statistics
                               FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                               WHERE $3::bool AND relkind IN ('r', 'p', 'm', 'i')
                                 AND nspname !~ '^pg_' AND nspname <> 'information_schema') AS relation))
FROM database

-- Gives the current database, on a temporary server, the owner, statistics and settings that source_profile.sql has read.
DO $$
DECLARE
    profile jsonb := current_setting('source.profile');
    setup_role text := profile->>'current_role';
    item record;
    page_count bigint;
BEGIN
    EXECUTE format('ALTER DATABASE %I OWNER TO %I', current_database(), profile->>'owner');
    IF setup_role <> profile->>'login_role' THEN
        EXECUTE format('ALTER ROLE %I IN DATABASE %I SET role = %L', profile->>'login_role', current_database(), setup_role);
    END IF;

    -- A read-only role is enough to copy a template, but could run no scenario on it. These grants do not bypass
    -- row-level security.
    IF setup_role IS DISTINCT FROM profile->>'actor_role' AND (
        SELECT bool_and(NOT has_any_column_privilege(setup_role, oid, 'INSERT, UPDATE') AND
                        NOT has_table_privilege(setup_role, oid, 'DELETE'))
        FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v') AND profile->'relations' <> 'null')
    THEN
        EXECUTE format('GRANT pg_read_all_data, pg_write_all_data TO %I %s', setup_role,
                       CASE WHEN current_setting('server_version_num')::int >= 160000 THEN 'WITH INHERIT true' END);
    END IF;

    -- A table that was never analyzed must stay so: the planner assumes that it has at least 10 pages.
    PERFORM set_config('default_statistics_target', profile->'settings'->>'default_statistics_target', true);
    FOR item IN
        SELECT name FROM jsonb_to_recordset(nullif(profile->'relations', 'null')) AS relation (name text, has_statistics bool)
        WHERE has_statistics AND to_regclass(name) IS NOT NULL
    LOOP
        EXECUTE format('ANALYZE %s', item.name);
    END LOOP;
    FOR item IN
        SELECT to_regclass(name) AS relation_id, *
        FROM jsonb_to_recordset(nullif(profile->'relations', 'null'))
            AS relation (name text, relpages int, reltuples real, relallvisible int, page_count bigint)
    LOOP
        -- The planner estimates reltuples / relpages rows for each page of the file. The copy has no dead rows and so
        -- may have fewer pages; the values are scaled to give the original's estimate.
        page_count := pg_relation_size(item.relation_id) / current_setting('block_size')::int;
        IF item.relpages > 0 AND item.reltuples >= 0 AND page_count > 0 AND item.page_count NOT IN (0, page_count) THEN
            item.reltuples := item.reltuples / item.relpages * item.page_count;
            item.relallvisible := item.relallvisible * page_count / item.page_count;
            item.relpages := page_count;
        END IF;
        UPDATE pg_class SET relpages = item.relpages, reltuples = item.reltuples, relallvisible = item.relallvisible
        WHERE oid = item.relation_id;
    END LOOP;

    -- The categories are tested here, because the user's server may translate their names.
    FOR item IN
        SELECT key AS name, value
        FROM jsonb_each_text(profile->'settings') LEFT JOIN pg_settings ON lower(pg_settings.name) = key
        WHERE value IS DISTINCT FROM reset_val
          AND (category ~ '^(Query Tuning|Version and Platform|Client Connection Defaults / (Statement|Locale))'
               OR key IN ('work_mem', 'hash_mem_multiplier', 'gin_fuzzy_search_limit') OR key LIKE '%.%')
          AND key !~ '^(jit|pgtangle\.|source\.profile$)'
          AND key NOT IN ('client_encoding', 'client_min_messages', 'default_tablespace', 'default_transaction_read_only',
                          'idle_session_timeout', 'lc_messages', 'synchronize_seqscans', 'temp_tablespaces',
                          'transaction_deferrable', 'transaction_isolation', 'transaction_read_only')
    LOOP
        BEGIN
            IF item.name = 'search_path' THEN
                -- A string literal would become a list of one element.
                PERFORM set_config('search_path', item.value, true);
                EXECUTE format('ALTER DATABASE %I SET search_path FROM CURRENT', current_database());
                RESET search_path;
            ELSE
                EXECUTE format('ALTER DATABASE %I SET %I = %L', current_database(), item.name, item.value);
            END IF;
        EXCEPTION WHEN OTHERS THEN
            RAISE USING MESSAGE = SQLERRM,
                HINT = format('install the locale or time zone that is missing, or override the setting in -d, as in '
                              'options=-c%s=VALUE', item.name);
        END;
    END LOOP;
END
$$

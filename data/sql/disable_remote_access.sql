-- Makes foreign data wrappers and dblink unusable in a scratch database on the user's server, including those
-- that are created later. Requires a superuser. The objects are in pg_catalog, or belong to plpgsql, so that
-- pg_dump omits them and a setup that drops its schemas keeps them.

-- Marks its backend and waits for pgtangle to record the statement and terminate the backend. An error would
-- not do: the caller could catch it.
CREATE OR REPLACE FUNCTION pg_catalog.pgtangle_refuse_connection() RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    PERFORM set_config('application_name', 'pgtangle: refused connection', false);
    FOR attempt IN 1..60 LOOP
        BEGIN
            PERFORM pg_sleep(1);
        EXCEPTION WHEN query_canceled THEN
            NULL;
        END;
    END LOOP;
    RAISE 'pgtangle does not let a scratch database connect to another server';
END $$;
GRANT EXECUTE ON FUNCTION pg_catalog.pgtangle_refuse_connection() TO PUBLIC;

-- The catalogs are updated directly because no DDL accepts a handler that is not written in C, and because
-- CREATE OR REPLACE FUNCTION would fire the event trigger again.
CREATE OR REPLACE FUNCTION pg_catalog.pgtangle_disable_remote_access() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE pg_foreign_data_wrapper SET fdwhandler = 'pgtangle_refuse_connection'::regproc
    WHERE oid IN (SELECT oid FROM (@REMOTE_ACCESS@) AS object WHERE kind = 'foreign data wrapper');

    UPDATE pg_proc
    SET prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql'), probin = NULL, proparallel = 'u',
        prosrc = 'BEGIN PERFORM pg_catalog.pgtangle_refuse_connection(); END'
    WHERE oid IN (SELECT oid FROM (@REMOTE_ACCESS@) AS object WHERE kind = 'function');
END $$;

DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_event_trigger WHERE evtname = 'pgtangle_disable_remote_access') THEN
        CREATE EVENT TRIGGER pgtangle_disable_remote_access ON ddl_command_end
        WHEN TAG IN ('CREATE EXTENSION', 'ALTER EXTENSION', 'CREATE FUNCTION', 'CREATE FOREIGN DATA WRAPPER',
                     'ALTER FOREIGN DATA WRAPPER', 'CREATE FOREIGN TABLE', 'ALTER FOREIGN TABLE')
        EXECUTE FUNCTION pg_catalog.pgtangle_disable_remote_access();
        ALTER EVENT TRIGGER pgtangle_disable_remote_access ENABLE ALWAYS;
        -- This command fires the trigger, which disables what the template had.
        ALTER EXTENSION plpgsql ADD EVENT TRIGGER pgtangle_disable_remote_access;
    END IF;
END $$;

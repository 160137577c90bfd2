== settings
-- The session's own settings. A test's transaction has the isolation level that its operations would have.
SELECT name, current_setting(name) FROM pg_settings
WHERE source IN ('client', 'session', 'database', 'user', 'database user')
  AND name NOT IN ('application_name', 'default_transaction_isolation') AND name NOT LIKE 'transaction\_%'
UNION ALL
SELECT 'default_transaction_isolation', current_setting('transaction_isolation')
WHERE current_setting('transaction_isolation') <> 'read committed'

== prepare
SET LOCAL role = NONE; SET LOCAL search_path = pg_catalog; SET LOCAL client_encoding = UTF8;
SET LOCAL datestyle = ISO; SET LOCAL intervalstyle = postgres; SET LOCAL extra_float_digits = 3;
SET LOCAL timezone = UTC; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '2s'

== catalog
-- One row: the database, a hash of the schema, and a query for the data. That query returns the qualified name, the row count,
-- the name and a statement for each table with rows, and only a statement for each sequence and materialized view.
WITH relations AS (
    SELECT c.oid, c.oid::regclass::text AS name, c.relname, c.relkind, c.relispopulated
    FROM pg_class c
    WHERE c.oid >= 16384 AND c.relpersistence <> 't' AND c.relkind IN ('r', 'p', 'S', 'm', 'v', 'i')
      AND c.relnamespace <> 'pg_toast'::regnamespace
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
), definitions (definition) AS (
    SELECT concat_ws(' ', r.name, attname, atttypid::regtype, atttypmod, attnotnull, atthasdef)
    FROM relations r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
    UNION ALL SELECT concat_ws(' ', r.name, conname, contype) FROM relations r JOIN pg_constraint ON conrelid = r.oid
    UNION ALL SELECT concat_ws(' ', r.name, tgname) FROM relations r JOIN pg_trigger ON tgrelid = r.oid AND NOT tgisinternal
    UNION ALL SELECT proname || prosrc FROM pg_proc WHERE oid >= 16384 AND NOT pg_is_other_temp_schema(pronamespace)
), queries (position, query) AS (
    SELECT 1, format('SELECT %L, count(*), %L, %L || quote_literal(array_agg(ROW(t.*))::text) || %L FROM ONLY %s t '
                     'HAVING count(*) > 0', name, quote_ident(relname),
                     format('INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %2$s FROM unnest(', name, columns),
                     format('::%s[]);', name), name)
    FROM relations r, LATERAL (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) AS columns FROM pg_attribute
                               WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '') a
    WHERE relkind = 'r' AND columns IS NOT NULL
    UNION ALL
    SELECT 2, format('SELECT NULL, 0, NULL, format(%L, %L, last_value, is_called) FROM %s',
                     'SELECT pg_catalog.setval(%L, %s, %L);', name, name)
    FROM relations WHERE relkind = 'S'
    UNION ALL
    SELECT 3, format('SELECT NULL, 0, NULL, %L', format('REFRESH MATERIALIZED VIEW %s;', name))
    FROM relations WHERE relkind = 'm' AND relispopulated
)
SELECT current_database(),
       (SELECT md5(coalesce(string_agg(definition, ',' ORDER BY definition COLLATE "C"), '')) FROM definitions),
       (SELECT coalesce(string_agg(query, '; ' ORDER BY position, query COLLATE "C"), '') FROM queries)

== rewind
-- Makes each sequence of a column continue after the column's highest value.
DO $rewind$
DECLARE
    owned record;
BEGIN
    SET LOCAL lock_timeout = '1s';
    FOR owned IN
        SELECT seqrelid, seqstart, attrelid::regclass AS table_name, attname
        FROM pg_catalog.pg_sequence
        JOIN pg_catalog.pg_depend ON classid = 'pg_catalog.pg_class'::regclass AND objid = seqrelid AND deptype IN ('a', 'i')
        JOIN pg_catalog.pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
        WHERE seqincrement = 1 AND pg_catalog.pg_sequence_last_value(seqrelid) IS NOT NULL
    LOOP
        EXECUTE pg_catalog.format('SELECT pg_catalog.setval($1, greatest(max(%I), $2), coalesce(max(%1$I) >= $2, false)) FROM %s',
                                  owned.attname, owned.table_name) USING owned.seqrelid, owned.seqstart;
    END LOOP;
END
$rewind$

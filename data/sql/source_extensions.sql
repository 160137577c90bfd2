-- The extensions of the user's database in order of creation: name, schema, and one configuration table or NULL.
SELECT extname, nspname, configuration_table::regclass
FROM pg_extension JOIN pg_namespace ON pg_namespace.oid = extnamespace
    LEFT JOIN LATERAL unnest(extconfig) AS configuration_table ON true
WHERE extname <> 'plpgsql'
ORDER BY pg_extension.oid

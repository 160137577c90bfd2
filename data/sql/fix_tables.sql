SELECT r.oid, r.oid::regclass, t.oid::regclass, t.relname,
       (SELECT count(DISTINCT confrelid) FROM pg_catalog.pg_constraint WHERE conrelid = t.oid AND confrelid NOT IN (0, t.oid)),
       a.attname, pg_catalog.quote_ident(a.attname), a.attnum,
       coalesce(a.attnum = ANY (k.indkey), false),
       EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = t.oid AND indisunique AND a.attnum = ANY (indkey)),
       y.typcategory IN ('B', 'E') OR pg_catalog.lower(a.attname) IN ('kind', 'state', 'status', 'type'),
       EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE confrelid = t.oid)
FROM pg_catalog.pg_class r
JOIN pg_catalog.pg_class t ON t.oid = coalesce(pg_catalog.pg_partition_root(r.oid), r.oid)
JOIN pg_catalog.pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
JOIN pg_catalog.pg_type y ON y.oid = a.atttypid
LEFT JOIN LATERAL (SELECT indkey FROM pg_catalog.pg_index
                   WHERE indrelid = t.oid AND indisunique AND indpred IS NULL AND indexprs IS NULL
                   ORDER BY indisprimary DESC, indexrelid LIMIT 1) k ON true
WHERE r.oid IN (0{{relations}}) AND r.oid >= 16384 AND r.relkind IN ('r', 'p', 'm')
ORDER BY r.oid, a.attnum

-- A digest of the tables, columns, constraints, triggers and routines, which changes when any is made or dropped.
SELECT pg_catalog.md5(pg_catalog.string_agg(item, ',' ORDER BY item))
FROM (SELECT attrelid || ' ' || attname || ' ' || atttypid
      FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class c ON c.oid = attrelid
      WHERE attrelid >= 16384 AND relpersistence <> 't'
      UNION ALL SELECT oid::text FROM pg_catalog.pg_constraint WHERE oid >= 16384
      UNION ALL SELECT oid::text FROM pg_catalog.pg_trigger
      UNION ALL SELECT oid::text FROM pg_catalog.pg_proc WHERE oid >= 16384
      UNION ALL SELECT '') items (item);

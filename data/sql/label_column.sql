-- The table's oid and the column's number, if nothing in the schema can depend on the values that are inserted into that column.
-- $1: the table; $2: the column's name, or NULL; $3: its position in VALUES; $4: the names after RETURNING, with commas;
-- $5: the length of the longest value; $6: whether all values are small integers.
SELECT c.oid, a.attnum
FROM pg_catalog.pg_class c
JOIN (SELECT *, pg_catalog.row_number() OVER (ORDER BY attnum) AS position
      FROM pg_catalog.pg_attribute
      WHERE attrelid = pg_catalog.to_regclass($1) AND attnum > 0 AND NOT attisdropped) a ON a.attrelid = c.oid
WHERE COALESCE(a.attname = $2::pg_catalog.text, a.position = $3::pg_catalog.int4)
  AND a.attnum <= 64
  AND NOT ARRAY[a.attname, c.relname, 'new', 'old']::pg_catalog.text[] && pg_catalog.string_to_array($4, ',')
  AND (a.atttypid IN ('pg_catalog.text'::pg_catalog.regtype, 'pg_catalog.varchar'::pg_catalog.regtype)
       AND (a.atttypmod < 0 OR a.atttypmod - 4 >= $5::pg_catalog.int4)
       OR a.atttypid IN ('pg_catalog.int2'::pg_catalog.regtype, 'pg_catalog.int4'::pg_catalog.regtype, 'pg_catalog.int8'::pg_catalog.regtype)
       AND $6::pg_catalog.bool)
  AND c.relkind = 'r' AND NOT (c.relhasrules OR c.relrowsecurity OR c.relispartition)
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = c.oid AND 0 = ANY (conkey))
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_index
                  WHERE indrelid = c.oid AND pg_catalog.concat(indexprs, indpred) LIKE '%:varattno 0 %')
  AND NOT EXISTS (
      SELECT FROM pg_catalog.pg_depend d
      WHERE d.refclassid = 'pg_catalog.pg_class'::pg_catalog.regclass AND d.refobjid = c.oid AND d.refobjsubid = a.attnum
        AND NOT (d.classid = 'pg_catalog.pg_attrdef'::pg_catalog.regclass AND d.deptype = 'a')
        AND NOT (d.classid = 'pg_catalog.pg_constraint'::pg_catalog.regclass
                 AND d.objid IN (SELECT oid FROM pg_catalog.pg_constraint WHERE contype = 'n')))

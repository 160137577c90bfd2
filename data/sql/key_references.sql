-- Each column of a foreign key, with the column that it references.
SELECT conrelid::pg_catalog.regclass, child.attname, confrelid::pg_catalog.regclass, parent.attname
FROM pg_catalog.pg_constraint
CROSS JOIN pg_catalog.generate_subscripts(conkey, 1) AS i
JOIN pg_catalog.pg_attribute child ON child.attrelid = conrelid AND child.attnum = conkey[i]
JOIN pg_catalog.pg_attribute parent ON parent.attrelid = confrelid AND parent.attnum = confkey[i]
WHERE contype = 'f' AND conparentid = 0

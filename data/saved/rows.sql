-- The rows that the actors need. The functions below add those that the setup lacks.
--   one, delete: a row with these values      many: several such rows      guess: a row, if the table accepts it
--   insert, upsert: an actor writes this row, so only its parent rows are added
-- A value of true is any value but NULL. The column "" is the primary key. An array has the columns in order.
CREATE TEMP TABLE needed_rows (name text, purpose text, required jsonb, preferred jsonb, number serial, target regclass);
INSERT INTO needed_rows VALUES
{{rows}};
-- Returns the members of `given` that are columns of `target`.
CREATE FUNCTION pg_temp.select_columns(target regclass, given jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT coalesce(jsonb_object_agg(attname, value), '{}')
    FROM (SELECT attname, attgenerated, coalesce(given -> attname::text, given -> (rank() OVER (ORDER BY attnum) - 1)::int,
              (SELECT given -> '' FROM pg_index WHERE indrelid = target AND indisprimary AND indkey[0] = attnum)) AS value
          FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped) AS columns
    WHERE value IS NOT NULL AND attgenerated = '' $$;
CREATE FUNCTION pg_temp.find_rows(target regclass, required jsonb) RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT to_jsonb(t.*) FROM %s AS t WHERE true %s LIMIT 3', target,
        (SELECT string_agg(format(CASE value WHEN 'null' THEN 'AND %I IS NULL' WHEN 'true' THEN 'AND %I IS NOT NULL'
                                  ELSE 'AND %I = %L' END, key, value #>> '{}'), ' ') FROM jsonb_each(required)));
END $$;
-- Returns true if a row with these values would make an actor's INSERT fail.
CREATE FUNCTION pg_temp.is_inserted(target regclass, required jsonb) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM needed_rows AS n JOIN pg_index ON indrelid = n.target AND indisunique AND indexprs IS NULL
        WHERE n.target = $1 AND purpose = 'insert' AND NOT EXISTS (SELECT FROM pg_attribute
            WHERE attrelid = $1 AND attnum = ANY (indkey) AND (n.required -> attname::text = $2 -> attname::text) IS NOT TRUE)) $$;
-- Adds the rows that `given` refers to. With `completes`, also returns a parent for each foreign key that it omits.
CREATE FUNCTION pg_temp.add_parents(target regclass, given jsonb, completes boolean, ancestors regclass[]) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE link record; parent jsonb;
BEGIN
    FOR link IN SELECT confrelid::regclass AS parent_table, bool_or(c.attnotnull) AS is_required,
            bool_or(given -> c.attname::text = 'null') AS is_null, jsonb_object_agg(c.attname, p.attname) AS columns,
            jsonb_object_agg(p.attname, given -> c.attname::text) FILTER (WHERE given ->> c.attname <> 'true') AS key
        FROM pg_constraint AS k, unnest(conkey, confkey) AS pair (child_column, parent_column), pg_attribute AS c, pg_attribute AS p
        WHERE conrelid = target AND contype = 'f' AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = k.conparentid AND conrelid = target)
            AND (c.attrelid, c.attnum, p.attrelid, p.attnum) = (conrelid, child_column, confrelid, parent_column)
        GROUP BY k.oid, confrelid
    LOOP
        CONTINUE WHEN link.is_null OR link.key IS NULL AND NOT completes OR pg_temp.is_inserted(link.parent_table, link.key);
        parent := (SELECT pg_temp.find_rows(link.parent_table, link.key) LIMIT 1);
        IF parent IS NULL AND (link.key IS NOT NULL OR link.is_required) AND cardinality(ancestors) < 10 THEN
            parent := pg_temp.add_row(link.parent_table, coalesce(link.key, '{}'), '{}', ancestors || target);
        END IF;
        CONTINUE WHEN parent IS NULL;
        given := given || (SELECT jsonb_object_agg(key, parent ->> value) FROM jsonb_each_text(link.columns));
    END LOOP;
    RETURN given;
END $$;
-- Inserts a row and returns it, or NULL if its key is taken. Tries several values for the other NOT NULL columns.
CREATE FUNCTION pg_temp.add_row(target regclass, required jsonb, preferred jsonb, ancestors regclass[]) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE given jsonb; row_count bigint; number bigint; clause text; added jsonb; failure text; is_duplicate boolean;
BEGIN
    EXECUTE format('SELECT count(*) FROM %s', target) INTO row_count;
    FOR attempt IN 0..7 LOOP
        number := (ARRAY[1001 + row_count, 1 + row_count, 1, 0])[attempt % 4 + 1];
        BEGIN
            given := pg_temp.add_parents(target, CASE WHEN attempt < 4 THEN preferred || required ELSE required END, true, ancestors);
            SELECT format('(%s) OVERRIDING SYSTEM VALUE VALUES (%s)', string_agg(quote_ident(attname), ', '), string_agg(
                CASE WHEN given -> attname::text <> 'true' THEN quote_nullable(given ->> attname) ELSE format('%L::%s', coalesce(
                    (SELECT substring(pg_get_constraintdef(oid) FROM ' = [^'']*''([^'']*)''') FROM pg_constraint
                     WHERE contype = 'c' AND conrelid = target AND conkey = ARRAY[attnum] LIMIT 1),
                    (SELECT enumlabel FROM pg_enum WHERE enumtypid IN (t.oid, typbasetype) ORDER BY enumsortorder LIMIT 1),
                    CASE WHEN 'uuid'::regtype IN (t.oid, typbasetype) THEN md5(number::text) WHEN typname LIKE 'json%' THEN '{}' END,
                    '{"A": "{}", "B": "false", "D": "now", "I": "127.0.0.1", "R": "empty"}'::jsonb ->> typcategory::text,
                    number::text), format_type(atttypid, atttypmod)) END, ', '))
            INTO clause FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid
            WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND (given -> attname::text <> 'true' OR
                (given ? attname OR attnotnull OR typnotnull) AND NOT atthasdef AND attidentity = '')
            HAVING count(*) > 0;
            EXECUTE format('INSERT INTO %s AS t %s RETURNING to_jsonb(t.*)', target, coalesce(clause, 'DEFAULT VALUES')) INTO added;
            PERFORM setval(sequence, greatest(nextval(sequence), value::bigint))
            FROM jsonb_each_text(given), pg_get_serial_sequence(target::text, key) AS sequence
            WHERE sequence IS NOT NULL AND value <> 'true';
            RETURN added;
        EXCEPTION WHEN OTHERS THEN
            failure := SQLERRM;
            is_duplicate := SQLSTATE IN ('23505', '23P01');
        END;
    END LOOP;
    IF is_duplicate THEN RETURN NULL; END IF;
    RAISE 'could not add a row of % with %: %', target, required, failure
        USING HINT = 'insert such a row in the --setup file, or delete its line from needed_rows in the scenario';
END $$;
DO $$
DECLARE need record;
BEGIN
    UPDATE needed_rows SET target = (SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND
        (oid = to_regclass(name) OR to_regclass(name) IS NULL AND ARRAY[relname::text] = parse_ident(name)) LIMIT 1);
    UPDATE needed_rows SET required = pg_temp.select_columns(target, required), preferred = pg_temp.select_columns(target, preferred);
    -- Parents come first, so that the children refer to the rows that the actors lock.
    FOR need IN SELECT * FROM needed_rows WHERE target IS NOT NULL ORDER BY purpose IN ('insert', 'upsert'), (
        WITH RECURSIVE ancestors (id) AS (SELECT target::oid UNION SELECT confrelid FROM pg_constraint, ancestors WHERE conrelid = id AND contype = 'f')
        SELECT count(*) FROM ancestors), purpose = 'many', purpose = 'guess', number
    LOOP
        BEGIN
            IF need.purpose IN ('insert', 'upsert') THEN
                PERFORM pg_temp.add_parents(need.target, need.required, false, '{}');
            ELSIF need.purpose = 'delete' OR NOT pg_temp.is_inserted(need.target, need.required) THEN
                PERFORM pg_temp.add_row(need.target, need.required, need.preferred, '{}') FROM generate_series(
                    (SELECT count(*) + 1 FROM pg_temp.find_rows(need.target, need.required)), CASE need.purpose WHEN 'many' THEN 3 ELSE 1 END);
            END IF;
        EXCEPTION WHEN OTHERS THEN
            IF need.purpose <> 'guess' THEN RAISE; END IF;
        END;
    END LOOP;
END $$;
DROP FUNCTION pg_temp.select_columns, pg_temp.find_rows, pg_temp.is_inserted, pg_temp.add_parents, pg_temp.add_row;
DROP TABLE needed_rows;

#include "sql_builder.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "result.h"
#include "transaction.h"

void pgt_sql_append(SqlBuilder *builder, const char *format, ...)
{
    va_list arguments;

    if (builder->tx->has_failed)
        return;
    if (!builder->stream)
        builder->stream = open_memstream(&builder->text, &builder->size);
    va_start(arguments, format);
    if (!builder->stream || vfprintf(builder->stream, format, arguments) < 0)
        pgt_fail_out_of_memory(builder->tx);
    va_end(arguments);
}

void pgt_sql_append_identifier(SqlBuilder *builder, const char *name)
{
    char *quoted = PQescapeIdentifier(builder->tx->conn, name, strlen(name));

    if (quoted)
        pgt_sql_append(builder, "%s", quoted);
    else
        pgt_fail_attempt(builder->tx, SQLSTATE_INVALID_PARAMETER, PQerrorMessage(builder->tx->conn));
    PQfreemem(quoted);
}

void pgt_sql_append_table(SqlBuilder *builder, const PgtangleTable *table)
{
    if (table->schema) {
        pgt_sql_append_identifier(builder, table->schema);
        pgt_sql_append(builder, ".");
    }
    pgt_sql_append_identifier(builder, table->name);
}

void pgt_sql_append_each_key(SqlBuilder *builder, const PgtangleTable *table, const char *prefix,
                             const char *suffix)
{
    for (int i = 0; i < PGTANGLE_MAX_KEY_COLUMNS && table->key[i]; i++) {
        pgt_sql_append(builder, "%s%s", i ? ", " : "", prefix);
        pgt_sql_append_identifier(builder, table->key[i]);
        pgt_sql_append(builder, "%s", suffix);
    }
}

void pgt_sql_append_key(SqlBuilder *builder, const PgtangleTable *table)
{
    pgt_sql_append_each_key(builder, table, "", "");
}

const char *pgt_sql_finish(SqlBuilder *builder)
{
    if (builder->stream && fclose(builder->stream) != 0)
        pgt_fail_out_of_memory(builder->tx);
    pgtangle_after_commit(builder->tx, nullptr, builder->text, free);
    return builder->tx->has_failed ? nullptr : builder->text;
}

void pgt_sql_append_array_element(SqlBuilder *builder, const char *value)
{
    int encoding = PQclientEncoding(builder->tx->conn);
    const char *unwritten = value;

    pgt_sql_append(builder, "\"");
    /* Advances by character: in some client encodings, the second byte of a character can equal a backslash.
     */
    for (; *value; value += PQmblenBounded(value, encoding)) {
        if (*value == '"' || *value == '\\') {
            pgt_sql_append(builder, "%.*s\\", (int)(value - unwritten), unwritten);
            unwritten = value;
        }
    }
    pgt_sql_append(builder, "%s\"", unwritten);
}

const char *pgt_build_array(PgtangleTx *tx, int count, const char *const *values, int stride)
{
    SqlBuilder builder = {.tx = tx};

    pgt_sql_append(&builder, "{");
    for (int i = 0; i < count && !tx->has_failed; i += stride) {
        pgt_sql_append(&builder, "%s", i ? "," : "");
        if (values && values[i])
            pgt_sql_append_array_element(&builder, values[i]);
        else
            pgt_fail_attempt(tx, SQLSTATE_INVALID_PARAMETER, "a key value or a lock name is NULL");
    }
    pgt_sql_append(&builder, "}");
    return pgt_sql_finish(&builder);
}

const char *pgt_build_table_name(PgtangleTx *tx, const PgtangleTable *table)
{
    SqlBuilder builder = {.tx = tx};

    pgt_sql_append_table(&builder, table);
    return pgt_sql_finish(&builder);
}

int pgt_count_key_columns(const PgtangleTable *table)
{
    int key_count = 0;

    while (table && table->name && key_count < PGTANGLE_MAX_KEY_COLUMNS && table->key[key_count])
        key_count++;
    return key_count;
}

#include "engine/sandbox/module_client.h"

#include <string.h>

#include "base/error.h"
#include "module/protocol.h"

#define FUNCTION_SIGNATURE MODULE_FUNCTION "(pg_catalog.text, pg_catalog.bytea)"
#define STATEMENT_NAME "pgtangle_call"

/* The setting pgtangle.library is the path from which the server has loaded the module. */
static const char installation_state_sql[] =
    "SELECT pg_catalog.to_regprocedure('" FUNCTION_SIGNATURE "') IS NULL, "
    "pg_catalog.quote_literal(pg_catalog.current_setting('pgtangle.library'))";

bool module_client_install(Session *control, gint64 deadline, GError **error)
{
    if (!session_run(control, installation_state_sql, deadline, error))
        return false;

    const PGresult *row = session_get_result(control);
    g_autoptr(GString) sql = g_string_new(nullptr);
    if (query_get_bool(row, 0, 0))
        g_string_printf(sql,
                        "CREATE FUNCTION " MODULE_FUNCTION
                        "(command pg_catalog.text, argument pg_catalog.bytea) "
                        "RETURNS pg_catalog.bytea LANGUAGE c STRICT AS %s, '" MODULE_FUNCTION_SYMBOL "';"
                        "REVOKE ALL ON FUNCTION " FUNCTION_SIGNATURE " FROM PUBLIC;",
                        query_get_text(row, 0, 1));
    g_string_append(sql, "PREPARE " STATEMENT_NAME " AS SELECT " MODULE_FUNCTION "($1, $2)");
    return session_run(control, sql->str, deadline, error);
}

GBytes *module_client_call(Session *control, const char *command, const void *argument, size_t size,
                           gint64 deadline, GError **error)
{
    g_assert(size <= G_MAXINT && (argument || size == 0));

    const char *const values[] = {command, size > 0 ? argument : ""};
    const int lengths[] = {(int)strlen(command), (int)size};
    if (!session_send_prepared_binary(control, STATEMENT_NAME, G_N_ELEMENTS(values), values, lengths,
                                      error) ||
        !session_wait_for_response(control, deadline, error))
        return nullptr;

    const PGresult *result = session_get_result(control);
    if (PQresultStatus(result) != PGRES_TUPLES_OK) {
        query_fail(control->connection, result, error);
        return nullptr;
    }
    return g_bytes_new(PQgetvalue(result, 0, 0), PQgetlength(result, 0, 0));
}

bool module_client_save_image(Session *control, gint64 deadline, GError **error)
{
    g_autoptr(GBytes) result =
        module_client_call(control, MODULE_COMMAND_SAVE_IMAGE, nullptr, 0, deadline, error);

    return result != nullptr;
}

/* Reads the fields of protocol.h. After a read beyond the end, all fields are zero or empty. */
typedef struct {
    const char *next;
    gsize remaining_size;
    bool is_malformed;
} Reader;

static void read_bytes(Reader *reader, void *destination, gsize size)
{
    reader->is_malformed |= size > reader->remaining_size;
    if (reader->is_malformed)
        return;
    if (destination)
        memcpy(destination, reader->next, size);
    reader->next += size;
    reader->remaining_size -= size;
}

static guint8 read_byte(Reader *reader)
{
    guint8 value = 0;

    read_bytes(reader, &value, sizeof value);
    return value;
}

static guint32 read_uint32(Reader *reader)
{
    guint32 value = 0;

    read_bytes(reader, &value, sizeof value);
    return value;
}

static const char *read_string(Reader *reader)
{
    const char *text = reader->next;

    read_bytes(reader, nullptr, strnlen(text, reader->remaining_size) + 1);
    return reader->is_malformed ? "" : text;
}

/* Returns the number of columns. */
static guint read_table_header(Reader *reader, DatabaseDiffBuilder *builder)
{
    guint32 oid = read_uint32(reader);
    const char *name = read_string(reader);
    guint32 column_count = read_uint32(reader);
    g_autoptr(GArray) columns = g_array_new(false, false, sizeof(TableColumn));

    while (columns->len < column_count && !reader->is_malformed) {
        TableColumn column = {.type_oid = read_uint32(reader)};

        column.name = read_string(reader);
        g_array_append_val(columns, column);
    }
    database_diff_builder_select_table(builder, name, oid, (const TableColumn *)columns->data, columns->len);
    return columns->len;
}

static DatabaseDiff *parse_restore_result(GBytes *result, bool *is_catalog_changed, GError **error)
{
    Reader reader = {g_bytes_get_data(result, nullptr), g_bytes_get_size(result), false};
    g_autoptr(DatabaseDiffBuilder) builder = database_diff_builder_new();
    g_autoptr(GPtrArray) cells = g_ptr_array_new();
    bool has_table = false;

    while (reader.remaining_size > 0 && !reader.is_malformed) {
        RestoreRecordKind kind = read_byte(&reader);

        if (kind == RESTORE_RECORD_CATALOG_CHANGED) {
            *is_catalog_changed = true;
        } else if (kind == RESTORE_RECORD_TABLE) {
            g_ptr_array_set_size(cells, (int)read_table_header(&reader, builder));
            has_table = true;
        } else if (has_table && (kind == RESTORE_RECORD_ADDED_ROW || kind == RESTORE_RECORD_REMOVED_ROW)) {
            for (guint i = 0; i < cells->len; i++)
                cells->pdata[i] = read_byte(&reader) ? (void *)read_string(&reader) : nullptr;
            database_diff_builder_add_row(builder, kind == RESTORE_RECORD_ADDED_ROW ? ROW_ADDED : ROW_REMOVED,
                                          (const char *const *)cells->pdata);
        } else {
            reader.is_malformed = true;
        }
    }
    if (reader.is_malformed) {
        error_set(error, TANGLE_ERROR_SERVER,
                  "reinstall pgtangle, so that the executable and its server module match",
                  "the result of " MODULE_COMMAND_RESTORE_IMAGE " is malformed at byte %zu",
                  g_bytes_get_size(result) - reader.remaining_size);
        return nullptr;
    }
    return database_diff_builder_finish(g_steal_pointer(&builder));
}

DatabaseDiff *module_client_restore_image(Session *control, bool *is_catalog_changed, gint64 deadline,
                                          GError **error)
{
    g_autoptr(GBytes) result =
        module_client_call(control, MODULE_COMMAND_RESTORE_IMAGE, nullptr, 0, deadline, error);
    bool has_catalog_record = false;
    DatabaseDiff *diff = result ? parse_restore_result(result, &has_catalog_record, error) : nullptr;

    if (is_catalog_changed)
        *is_catalog_changed = has_catalog_record;
    return diff;
}

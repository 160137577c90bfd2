#include "command/scan/database_state.h"

#include <unistd.h>

#include "base/error.h"
#include "base/template.h"
#include "pg/connection/conninfo.h"
#include "pg/server/client_program.h"
#include "pg/server/installation.h"
#include "sql/lexer.h"

constexpr gsize MAX_STATE_MEGABYTES = 64;

struct SchemaCache {
    const char *bindir;
    GMutex mutex;
    GHashTable *dumps; /* the hash of a schema -> GRefString */
};

SchemaCache *schema_cache_new(const char *bindir)
{
    SchemaCache *cache = g_new0(SchemaCache, 1);

    cache->bindir = bindir;
    cache->dumps =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ref_string_release);
    g_mutex_init(&cache->mutex);
    return cache;
}

void schema_cache_free(SchemaCache *cache)
{
    g_hash_table_unref(cache->dumps);
    g_mutex_clear(&cache->mutex);
    g_free(cache);
}

static char *dump_schema(const SchemaCache *cache, const Server *server, const char *database,
                         gint64 deadline, GError **error)
{
    g_autoptr(Installation) installation = installation_find(cache->bindir, error);
    g_autoptr(GString) conninfo = g_string_new(server_get_conninfo(server));

    if (!installation)
        return nullptr;
    conninfo_append(conninfo, "dbname", database);

    g_autofree char *program = g_build_filename(installation->bindir, "pg_dump", nullptr);
    const char *argv[] = {
        program,           "--schema-only",          "--no-owner", "--no-privileges", "--no-tablespaces",
        "--encoding=UTF8", "--lock-wait-timeout=2s", "--dbname",   conninfo->str,     nullptr};
    int descriptor = client_program_run(
        &(ClientProgram){.argv = argv, .is_isolated = true, .input_fd = -1, .deadline = deadline}, nullptr,
        error);

    if (descriptor < 0)
        return nullptr;

    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(descriptor, FALSE, error);
    g_autofree char *text =
        file ? g_strndup(g_mapped_file_get_contents(file), g_mapped_file_get_length(file)) : nullptr;

    close(descriptor);
    return text ? g_ref_string_new_intern(text) : nullptr;
}

static GPtrArray *run_scan_query(Upstream *upstream, const char *part, GError **error)
{
    g_autofree char *sql = template_get_part("sql/scan.sql", part);

    return upstream_query(upstream, sql, error);
}

static const char *get_cell(const GPtrArray *rows, guint row, guint column)
{
    return ((const GPtrArray *)rows->pdata[row])->pdata[column];
}

/* roll_back_inspection() undoes every statement after this call, and leaves the client's transaction
 * unchanged. */
static bool begin_inspection(Upstream *upstream, bool *has_transaction, GError **error)
{
    *has_transaction = upstream->status != 'I';
    return upstream_run(upstream, *has_transaction ? "SAVEPOINT pgtangle" : "BEGIN", error);
}

static void roll_back_inspection(Upstream *upstream, bool has_transaction)
{
    upstream_run(upstream, has_transaction ? "ROLLBACK TO pgtangle; RELEASE pgtangle" : "ROLLBACK", nullptr);
}

static bool read_settings(DatabaseState *state, Upstream *upstream, GError **error)
{
    g_autoptr(GPtrArray) rows = run_scan_query(upstream, "settings", error);
    GByteArray *parameters = g_byte_array_new();

    startup_parameters_append(parameters, "user", "pgtangle");
    for (guint row = 0; rows && row < rows->len; row++)
        startup_parameters_append(parameters, get_cell(rows, row, 0), get_cell(rows, row, 1));
    g_byte_array_append(parameters, (const guint8 *)"", 1);
    state->parameters = g_byte_array_free_to_bytes(parameters);
    return rows != nullptr;
}

static bool read_rows(DatabaseState *state, Upstream *upstream, const char *sql, GError **error)
{
    enum {
        QUALIFIED_NAME,
        ROW_COUNT,
        NAME,
        STATEMENT
    };
    g_autoptr(GPtrArray) rows = upstream_query(upstream, sql, error);
    g_autoptr(GString) epilogue = g_string_new(nullptr);
    gsize size = 0;

    for (guint row = 0; rows && row < rows->len; row++) {
        const char *statement = get_cell(rows, row, STATEMENT);

        size += strlen(statement);
        if (!get_cell(rows, row, NAME)) {
            g_string_append_printf(epilogue, "%s\n", statement);
            continue;
        }

        TableState table = {
            g_intern_string(get_cell(rows, row, QUALIFIED_NAME)), g_intern_string(get_cell(rows, row, NAME)),
            g_ascii_strtoll(get_cell(rows, row, ROW_COUNT), nullptr, 10), g_ref_string_new_intern(statement)};

        g_array_append_val(state->tables, table);
    }
    state->epilogue = g_ref_string_new_intern(epilogue->str);
    return rows && (size <= MAX_STATE_MEGABYTES << 20 ||
                    error_set(error, TANGLE_ERROR_INPUT, nullptr, "the test's rows exceed %zu MB as text",
                              MAX_STATE_MEGABYTES));
}

static bool read_state(DatabaseState *state, Upstream *upstream, const Server *server, SchemaCache *cache,
                       gint64 deadline, GError **error)
{
    enum {
        DATABASE,
        SCHEMA_HASH,
        DATA_QUERY
    };
    g_autoptr(GPtrArray) empty_result =
        read_settings(state, upstream, error) ? run_scan_query(upstream, "prepare", error) : nullptr;
    g_autoptr(GPtrArray) catalog = empty_result ? run_scan_query(upstream, "catalog", error) : nullptr;

    if (!catalog || !read_rows(state, upstream, get_cell(catalog, 0, DATA_QUERY), error))
        return false;

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->mutex);
    char *dump = g_hash_table_lookup(cache->dumps, get_cell(catalog, 0, SCHEMA_HASH));

    if (!dump) {
        dump = dump_schema(cache, server, get_cell(catalog, 0, DATABASE), deadline, error);
        if (!dump)
            return false;
        g_hash_table_insert(cache->dumps, g_strdup(get_cell(catalog, 0, SCHEMA_HASH)), dump);
    }
    state->schema = g_ref_string_acquire(dump);
    return true;
}

static void clear_table(gpointer table)
{
    g_ref_string_release(((TableState *)table)->insert_sql);
}

DatabaseState *database_state_read(SuiteRun *run, SuiteConnection *connection, const char *next_sql,
                                   SchemaCache *cache, gint64 deadline, GError **error)
{
    g_autoptr(GArray) tokens = sql_tokenize(next_sql);
    /* SET TRANSACTION must precede the first query of its transaction. */
    bool needs_separate_session =
        !connection->accepts_query || sql_tokens_match(tokens, 0, "set transaction");
    g_autoptr(Upstream) separate_session =
        needs_separate_session ? suite_run_connect(run, connection, error) : nullptr;
    Upstream *upstream = needs_separate_session ? separate_session : connection->upstream;
    bool has_transaction = false;

    if (!upstream || !begin_inspection(upstream, &has_transaction, error))
        return nullptr;

    DatabaseState *state = g_new0(DatabaseState, 1);

    state->tables = g_array_new(FALSE, FALSE, sizeof(TableState));
    g_array_set_clear_func(state->tables, clear_table);
    if (!read_state(state, upstream, suite_run_get_server(run), cache, deadline, error))
        g_clear_pointer(&state, database_state_free);
    roll_back_inspection(upstream, has_transaction);
    return state;
}

void database_state_free(DatabaseState *state)
{
    g_clear_pointer(&state->schema, g_ref_string_release);
    g_clear_pointer(&state->epilogue, g_ref_string_release);
    g_array_unref(state->tables);
    g_bytes_unref(state->parameters);
    g_free(state);
}

const TableState *database_state_find_table(const DatabaseState *state, const char *name)
{
    for (guint i = 0; state && i < state->tables->len; i++) {
        const TableState *table = &g_array_index(state->tables, TableState, i);

        if (table->qualified_name == name || table->name == name)
            return table;
    }
    return nullptr;
}

static bool has_same_rows(const DatabaseState *state, const TableState *table)
{
    const TableState *other = database_state_find_table(state, table->qualified_name);

    return other && other->insert_sql == table->insert_sql;
}

char *database_state_format_change(const DatabaseState *previous, const DatabaseState *state)
{
    GString *sql = g_string_new("SET session_replication_role = replica;\n");

    for (guint i = 0; previous && i < previous->tables->len; i++) {
        const TableState *table = &g_array_index(previous->tables, TableState, i);

        if (!has_same_rows(state, table))
            g_string_append_printf(sql, "DELETE FROM ONLY %s;\n", table->qualified_name);
    }
    for (guint i = 0; i < state->tables->len; i++) {
        const TableState *table = &g_array_index(state->tables, TableState, i);

        if (!has_same_rows(previous, table))
            g_string_append_printf(sql, "%s\n", table->insert_sql);
    }
    g_string_append_printf(sql, "%sRESET session_replication_role;\n", state->epilogue);
    return g_string_free(sql, FALSE);
}

void database_rewind_sequences(SuiteConnection *connection)
{
    bool has_transaction = false;

    g_assert(connection->accepts_query);
    if (!begin_inspection(connection->upstream, &has_transaction, nullptr))
        return;

    /* A rollback does not undo setval(). */
    [[maybe_unused]] g_autoptr(GPtrArray) empty_result =
        run_scan_query(connection->upstream, "rewind", nullptr);

    roll_back_inspection(connection->upstream, has_transaction);
}

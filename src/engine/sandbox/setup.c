#include "engine/sandbox/setup.h"

#include <string.h>

#include "base/error.h"
#include "pg/connection/canceller.h"
#include "pg/connection/deadline.h"
#include "pg/connection/query.h"
#include "pg/server/remote_access.h"
#include "scenario/dump.h"
#include "scenario/variables.h"
#include "sql/lexer.h"
#include "sql/quote.h"

constexpr int COPY_CHUNK_BYTES = 65536;
constexpr int MAX_PIPELINED_STATEMENTS = 512;

typedef struct {
    PGconn *connection;
    gint64 deadline;
    bool creates_roles;
    ScriptCursor *cursor;
    GArray *pipelined;            /* the location of each pipelined INSERT whose result is unread */
    SourceLocation last_location; /* of the latest statement */
    GArray *executed;             /* Statement: those that ran; may be nullptr */
} Setup;

/* One statement of a message. */
typedef struct {
    size_t offset;
    SourceLocation location;
    const char *copy_data;
} MessagePart;

static bool is_success(const PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);

    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_EMPTY_QUERY;
}

static bool fail_at(const Setup *setup, SourceLocation location, const PGresult *result, GError **error)
{
    g_autofree char *location_text = source_location_format(location);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);

    if (g_get_monotonic_time() >= setup->deadline)
        return error_set(error, TANGLE_ERROR_TIMEOUT, "make the setup smaller, or raise --timeout",
                         "%s: timed out after %g s (--timeout) during the setup", location_text,
                         deadline_get_timeout_flag());
    if (query_is_connection_lost(setup->connection, result) || !message) {
        query_fail(setup->connection, result, error);
        g_prefix_error(error, "%s: ", location_text);
        return false;
    }
    return error_set_at_location(error, location,
                                 hint ? hint : "the setup has to run without an error on an empty database",
                                 "the setup failed: %s%s%s%s%s", message, detail ? "\nDETAIL: " : "",
                                 detail ? detail : "", context ? "\nCONTEXT: " : "", context ? context : "");
}

/* Returns the line of the error position, or if there is none that of the statement at `running_index`. */
static SourceLocation locate_failure(const char *sql, const GArray *parts, unsigned running_index,
                                     const PGresult *result)
{
    const char *position = PQresultErrorField(result, PG_DIAG_STATEMENT_POSITION);
    const MessagePart *part = &g_array_index(parts, MessagePart, MIN(running_index, parts->len - 1));
    const char *cursor = sql;

    if (!position)
        return part->location;
    for (gint64 remaining = g_ascii_strtoll(position, nullptr, 10); remaining > 1 && *cursor; remaining--)
        cursor = g_utf8_find_next_char(cursor, nullptr);
    for (part = &g_array_index(parts, MessagePart, parts->len - 1); sql + part->offset > cursor;)
        part--;
    return source_location_advance(part->location, sql + part->offset, cursor);
}

static void send_copy_data(PGconn *connection, const char *data)
{
    for (size_t remaining = data ? strlen(data) : 0, chunk_size; remaining > 0;
         data += chunk_size, remaining -= chunk_size) {
        chunk_size = MIN(remaining, COPY_CHUNK_BYTES);
        if (PQputCopyData(connection, data, (int)chunk_size) != 1)
            break;
    }
    PQputCopyEnd(connection, data ? nullptr : "only a .sql file can hold the rows of a COPY");
}

/* Sends one Query message and returns its last result, or nullptr. Sets *completed_count to the number of
 * statements that succeeded. */
static PGresult *execute_message(PGconn *connection, const char *sql, const GArray *parts,
                                 unsigned *completed_count)
{
    PGresult *last = nullptr;

    *completed_count = 0;
    if (!PQsendQuery(connection, sql))
        return nullptr;
    for (PGresult *result; (result = PQgetResult(connection));) {
        if (last && PQresultStatus(last) == PGRES_FATAL_ERROR) {
            PQclear(result);
            continue;
        }
        PQclear(last);
        last = result;
        if (PQresultStatus(result) == PGRES_COPY_IN)
            send_copy_data(
                connection,
                g_array_index(parts, MessagePart, MIN(*completed_count, parts->len - 1)).copy_data);
        for (char *row; PQresultStatus(result) == PGRES_COPY_OUT && PQgetCopyData(connection, &row, 0) > 0;)
            PQfreemem(row);
        *completed_count += is_success(result);
        if (PQstatus(connection) == CONNECTION_BAD)
            break;
    }
    return last;
}

static bool create_role(const Setup *setup, const char *sql, const PGresult *failure,
                        GHashTable *attempted_roles)
{
    g_autofree char *role = setup->creates_roles ? dump_get_missing_role(sql, failure) : nullptr;
    g_autofree char *quoted = role ? sql_quote_name(role) : nullptr;

    if (!role || !g_hash_table_add(attempted_roles, g_steal_pointer(&role)))
        return false;
    /* If this fails, the statement fails again and is skipped. */
    query_run(setup->connection, nullptr, "CREATE ROLE %s", quoted);
    return true;
}

/* As execute_message(), for a statement that may fail only because the dump came from another server. */
static PGresult *execute_dump_statement(const Setup *setup, const char *sql, const GArray *parts,
                                        unsigned *completed_count)
{
    PGconn *connection = setup->connection;
    bool is_in_transaction = PQtransactionStatus(connection) == PQTRANS_INTRANS;
    g_autoptr(GHashTable) attempted_roles = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

    for (;;) {
        if (is_in_transaction)
            query_run(connection, nullptr, "SAVEPOINT pgtangle_setup");

        g_autoptr(PGresult) result = execute_message(connection, sql, parts, completed_count);

        if (is_in_transaction)
            query_run(connection, nullptr, "%sRELEASE pgtangle_setup",
                      is_success(result) ? "" : "ROLLBACK TO pgtangle_setup; ");
        if (is_success(result) || !dump_is_ignorable_failure(sql, result))
            return g_steal_pointer(&result);
        if (!create_role(setup, sql, result, attempted_roles))
            return PQmakeEmptyPGresult(connection, PGRES_COMMAND_OK);
    }
}

static void record_statement(const Setup *setup, const Statement *statement)
{
    if (!setup->executed)
        return;
    g_array_append_vals(setup->executed, statement, 1);
    g_array_index(setup->executed, Statement, setup->executed->len - 1).sql = g_strdup(statement->sql);
}

/* A superuser's scratch database disables remote access by itself. Some hosted services let other roles
 * install postgres_fdw or dblink too, and then the setup must stop before it uses them. The other two entry
 * points run on a temporary server, or repeat a setup that has passed this check. */
static bool check_new_extensions(const Setup *setup, const char *sql, GError **error)
{
    return setup->creates_roles || setup->executed || !strcasestr(sql, "extension") ||
           g_strcmp0(PQparameterStatus(setup->connection, "is_superuser"), "on") == 0 ||
           remote_access_check_absent(setup->connection, error);
}

/* Runs the statement and those that follow it in the same Query message. */
static bool run_message(Setup *setup, const Statement *statement, GError **error)
{
    g_autoptr(GString) joined = g_string_new(nullptr);
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(MessagePart));
    const char *sql = statement->shares_message_with_next ? nullptr : statement->sql;
    unsigned completed_count;

    for (; statement;
         statement = statement->shares_message_with_next ? script_cursor_next(setup->cursor) : nullptr) {
        MessagePart part = {joined->len, statement->location, statement->copy_data};

        g_array_append_val(parts, part);
        record_statement(setup, statement);
        if (!sql)
            g_string_append_printf(joined, "%s;", statement->sql);
    }

    bool is_server_specific = sql && dump_depends_on_server(sql);

    sql = sql ? sql : joined->str;

    g_autoptr(PGresult) result = is_server_specific
                                     ? execute_dump_statement(setup, sql, parts, &completed_count)
                                     : execute_message(setup->connection, sql, parts, &completed_count);

    if (!is_success(result))
        return fail_at(setup, locate_failure(sql, parts, completed_count, result), result, error);
    if (setup->executed && is_server_specific && PQcmdStatus(result)[0] == '\0')
        g_array_set_size(setup->executed, setup->executed->len - 1);
    script_cursor_report_result(setup->cursor, result);
    return check_new_extensions(setup, sql, error);
}

/* Reads the results of the pipelined INSERTs, and leaves pipeline mode. */
static bool read_pipeline_results(Setup *setup, GError **error)
{
    bool has_succeeded = true;

    for (unsigned i = 0; i < setup->pipelined->len && PQstatus(setup->connection) == CONNECTION_OK; i++) {
        /* The statement's result and a NULL, then perhaps its commit's failure and a NULL, then the sync. */
        for (int null_count = 0; null_count <= 2;) {
            g_autoptr(PGresult) result = PQgetResult(setup->connection);

            if (PQresultStatus(result) == PGRES_PIPELINE_SYNC)
                break;
            null_count += !result;
            if (result && has_succeeded && !is_success(result))
                has_succeeded =
                    fail_at(setup, g_array_index(setup->pipelined, SourceLocation, i), result, error);
        }
    }
    g_array_set_size(setup->pipelined, 0);
    PQexitPipelineMode(setup->connection);
    return has_succeeded;
}

/* A dump may have an INSERT for each row. Each commits separately, but is sent without waiting for the last.
 */
static bool send_pipelined(Setup *setup, const Statement *statement, GError **error)
{
    PGconn *connection = setup->connection;

    if (!PQenterPipelineMode(connection) ||
        !PQsendQueryParams(connection, statement->sql, 0, nullptr, nullptr, nullptr, nullptr, 0) ||
        !PQpipelineSync(connection))
        return fail_at(setup, statement->location, nullptr, error);
    g_array_append_val(setup->pipelined, statement->location);
    record_statement(setup, statement);
    return setup->pipelined->len < MAX_PIPELINED_STATEMENTS || read_pipeline_results(setup, error);
}

static bool run_statement(Setup *setup, const Statement *statement, GError **error)
{
    const char *sql = statement->sql;

    setup->last_location = statement->location;
    if (g_get_monotonic_time() >= setup->deadline)
        return read_pipeline_results(setup, error) && fail_at(setup, statement->location, nullptr, error);
    /* A statement of several lines is not pipelined, so that an error can name the exact line. */
    if (g_ascii_strncasecmp(sql, "insert ", strlen("insert ")) == 0 && !statement->shares_message_with_next &&
        !strchr(sql, '\n') && script_cursor_can_run_ahead(setup->cursor))
        return send_pipelined(setup, statement, error);
    return read_pipeline_results(setup, error) &&
           (dump_clears_search_path(sql) || run_message(setup, statement, error));
}

static bool run_script(Setup *setup, const Script *script, GHashTable *variables, GError **error)
{
    g_autoptr(ScriptCursor) cursor = script_cursor_new(script, variables, nullptr);

    setup->cursor = cursor;
    for (;;) {
        const Statement *statement = script_cursor_next(cursor);
        GError *script_error = script_cursor_take_warning(cursor);

        if (script_error) {
            g_propagate_error(error, script_error);
            return false;
        }
        if (!statement)
            break;
        if (!run_statement(setup, statement, error))
            return false;
    }
    g_hash_table_remove_all(variables);
    variables_copy_into(variables, script_cursor_get_variables(cursor));
    return read_pipeline_results(setup, error);
}

static GHashTable *run_setup(const Scenario *scenario, Setup setup, GError **error)
{
    g_autoptr(GHashTable) variables = variables_new();
    g_autoptr(GArray) pipelined = g_array_new(FALSE, FALSE, sizeof(SourceLocation));
    G_GNUC_UNUSED g_autoptr(Canceller) canceller = canceller_start(setup.connection, setup.deadline);

    setup.pipelined = pipelined;
    setup.last_location = (SourceLocation){scenario->path, 0};
    for (unsigned i = 0; i < scenario->setup->len; i++) {
        if (!run_script(&setup, scenario->setup->pdata[i], variables, error))
            return nullptr;
    }
    if (PQtransactionStatus(setup.connection) == PQTRANS_INTRANS) {
        error_set_at_location(error, setup.last_location,
                              "add COMMIT, or the actors will not see its changes",
                              "the setup ends here, inside a transaction");
        return nullptr;
    }

    g_autoptr(PGresult) reset =
        PQexec(setup.connection, "RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL");

    if (!is_success(reset)) {
        fail_at(&setup, setup.last_location, reset, error);
        return nullptr;
    }
    return g_steal_pointer(&variables);
}

GHashTable *setup_run(const Scenario *scenario, PGconn *connection, gint64 deadline, GError **error)
{
    return run_setup(scenario, (Setup){.connection = connection, .deadline = deadline}, error);
}

GHashTable *setup_run_creating_roles(const Scenario *scenario, PGconn *connection, gint64 deadline,
                                     GError **error)
{
    return run_setup(scenario, (Setup){.connection = connection, .deadline = deadline, .creates_roles = true},
                     error);
}

static void clear_statement(gpointer statement)
{
    g_free(((Statement *)statement)->sql);
}

GHashTable *setup_run_recording(const Scenario *scenario, PGconn *connection, gint64 deadline,
                                GArray **executed, GError **error)
{
    *executed = g_array_new(FALSE, FALSE, sizeof(Statement));
    g_array_set_clear_func(*executed, clear_statement);
    return run_setup(scenario, (Setup){.connection = connection, .deadline = deadline, .executed = *executed},
                     error);
}

static void add_created_name(GHashTable *names, const char *sql)
{
    SqlToken verb = sql_scan_token(sql, sql + strlen(sql));

    if (verb.kind != SQL_COMMENT && !sql_token_is(&verb, "create"))
        return;

    g_autoptr(GArray) tokens = sql_tokenize(sql);
    const SqlToken *name = sql_token_get(tokens, 2);

    /* A dump of the schema public creates it, and that failure is ignored. */
    if (sql_token_is(sql_token_get(tokens, 0), "create") &&
        sql_token_in(sql_token_get(tokens, 1), "extension schema") && !sql_token_in(name, "if public"))
        g_hash_table_add(names, sql_token_get_value(name));
}

bool setup_copy_source(const Scenario *scenario, Server *server, const char *database, gint64 deadline,
                       GError **error)
{
    g_autoptr(GHashTable) created_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

    for (unsigned i = 0; i < scenario->setup->len; i++) {
        const Script *script = scenario->setup->pdata[i];

        for (int index = 0; index < script_get_statement_count(script); index++)
            add_created_name(created_names, script_get_source(script, index));
    }
    return server_copy_source(server, database, created_names, deadline, error);
}

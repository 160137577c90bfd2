#include "command/scan/rerun.h"

#include "base/hash.h"
#include "command/scan/statement_class.h"
#include "command/scan/transaction_finder.h"
#include "pg/connection/deadline.h"

struct Rerun {
    gint64 deadline;
    SchemaCache *schemas;
    TransactionFinder *finder; /* nullptr if the operations come from hooks */
    GHashTable *operations;    /* key -> ScanOperation */

    GMutex mutex; /* guards the rest, and the operations' members from the second run */
    GCond changed;
    SuiteRun *suite;
    GQueue suspended_operations;
    ScanOperation *current_operation; /* the head of that queue, once it has been returned */
    GHashTable *deferred_functions;
    GHashTable *cleaned_databases; /* the interned names of those whose rows a test has removed */
    guint unreached_count;
    bool has_ended;
};

/* Returns the operation with `key` if this is the first time that the suite reaches it, and it is to be
 * searched. */
static ScanOperation *reach_operation(Rerun *rerun, const char *key)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rerun->mutex);
    ScanOperation *operation = g_hash_table_lookup(rerun->operations, key);

    while (!rerun->suite && !rerun->has_ended)
        g_cond_wait(&rerun->changed, &rerun->mutex);
    if (!operation || operation->is_reached || rerun->has_ended)
        return nullptr;
    rerun->unreached_count--;
    operation->is_reached = true;
    operation->is_deferred =
        g_hash_table_contains(rerun->deferred_functions, HASH_KEY(operation->function_id));
    return operation;
}

static void read_operation_state(Rerun *rerun, SuiteConnection *connection, ScanOperation *operation,
                                 const char *sql)
{
    g_autoptr(GError) error = nullptr;

    if (!operation->is_deferred)
        operation->state =
            database_state_read(rerun->suite, connection, sql, rerun->schemas, rerun->deadline, &error);
    if (error)
        operation->failure_reason = g_strconcat("its data could not be read: ", error->message, nullptr);
}

static void suspend_operation(Rerun *rerun, ScanOperation *operation)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rerun->mutex);

    g_queue_push_tail(&rerun->suspended_operations, operation);
    g_cond_broadcast(&rerun->changed);
    while (!rerun->has_ended && g_queue_find(&rerun->suspended_operations, operation))
        g_cond_wait(&rerun->changed, &rerun->mutex);
}

static void begin_call(Rerun *rerun, SuiteConnection *connection, ScanOperation *operation, const char *sql)
{
    Callable *callable =
        connection->is_callable ? suite_run_take_callable(rerun->suite, connection) : nullptr;

    transaction_map_init(&operation->transaction_map, connection->upstream->status != 'I',
                         connection->autocommit);
    read_operation_state(rerun, connection, operation, sql);
    if (operation->state)
        operation->statements = g_ptr_array_new_with_free_func(g_free);
    if (callable && operation->state) {
        callable->parameters = g_bytes_ref(operation->state->parameters);
        callable->recordings = connection->shares_process ? nullptr : recording_set_new(true);
        operation->callable = callable;
        operation->suite = rerun->suite;
        operation->shared_process = connection->shares_process ? callable->pid : 0;
        suspend_operation(rerun, operation);
    } else if (callable) {
        callable_unref(callable);
    }
}

static const char *get_database(const SuiteConnection *connection)
{
    return g_intern_string(startup_parameters_get(connection->parameters, "database"));
}

/* After a test's cleanup, rewinds the sequences before the next test inserts its first row. */
static void rewind_after_cleanup(Rerun *rerun, SuiteConnection *connection, const char *sql)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    const SqlToken *first = sql_token_get(tokens, 0);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rerun->mutex);

    if (statement_classify(tokens) == STATEMENT_RESET ||
        (!(connection->call_key && connection->stack) && sql_token_in(first, "rollback delete")))
        g_hash_table_add(rerun->cleaned_databases, (gpointer)get_database(connection));
    if (!sql_token_is(first, "insert") || !connection->accepts_query || rerun->unreached_count == 0 ||
        !rerun->suite || !g_hash_table_remove(rerun->cleaned_databases, get_database(connection)))
        return;
    g_clear_pointer(&locker, g_mutex_locker_free);
    /* The ids of another transaction's rows are invisible. */
    if (!suite_run_has_other_transaction(rerun->suite, connection))
        database_rewind_sequences(connection);
}

static void prepare_request(void *context, SuiteConnection *connection, const char *sql)
{
    Rerun *rerun = context;
    ScanOperation *operation = connection->call_key ? reach_operation(rerun, connection->call_key) : nullptr;

    if (operation)
        begin_call(rerun, connection, operation, sql);
    rewind_after_cleanup(rerun, connection, sql);
}

static void append_statement(ScanOperation *operation, const char *sql)
{
    g_autofree char *savepoint = nullptr;
    TransactionCommand command = transaction_command_classify(sql, &savepoint);

    if (command == TRANSACTION_COMMAND_BEGIN || command == TRANSACTION_COMMAND_COMMIT ||
        command == TRANSACTION_COMMAND_ROLLBACK)
        operation->is_in_transaction = command == TRANSACTION_COMMAND_BEGIN;
    g_ptr_array_add(operation->statements, g_strdup(sql));
}

static void add_statement(void *context, SuiteConnection *connection, const char *sql)
{
    Rerun *rerun = context;

    if (rerun->finder && !connection->has_hooks)
        transaction_finder_add_statement(rerun->finder, connection, sql);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rerun->mutex);
    ScanOperation *operation =
        connection->call_key ? g_hash_table_lookup(rerun->operations, connection->call_key) : nullptr;
    bool needs_begin = false;

    if (!operation || !operation->statements)
        return;
    operation->overlaps_connections |= operation->is_in_transaction && operation->connection != connection;
    operation->connection = connection;

    const char *replacement = transaction_map_translate(&operation->transaction_map, sql, &needs_begin);

    if (needs_begin)
        append_statement(operation, "BEGIN");
    append_statement(operation, replacement ? replacement : sql);
}

static void begin_block(void *context, SuiteConnection *connection, const char *key, const char *sql)
{
    ScanOperation *operation = reach_operation(context, key);

    if (operation)
        read_operation_state(context, connection, operation, sql);
}

static void add_transaction(void *context, const char *key, const GPtrArray *statements)
{
    ScanOperation *operation = g_hash_table_lookup(((Rerun *)context)->operations, key);

    if (!operation)
        return;
    operation->statements = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < statements->len; i++)
        append_statement(operation, statements->pdata[i]);
}

static void close_connection(void *context, SuiteConnection *connection)
{
    const Rerun *rerun = context;

    if (rerun->finder)
        transaction_finder_close_connection(rerun->finder, connection);
}

static void end_suite(void *context)
{
    Rerun *rerun = context;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rerun->mutex);

    rerun->has_ended = true;
    g_cond_broadcast(&rerun->changed);
}

static void free_rerun(Rerun *rerun)
{
    g_clear_pointer(&rerun->suite, suite_run_free);
    g_clear_pointer(&rerun->finder, transaction_finder_free);
    schema_cache_free(rerun->schemas);
    g_hash_table_unref(rerun->operations);
    g_hash_table_unref(rerun->deferred_functions);
    g_hash_table_unref(rerun->cleaned_databases);
    g_queue_clear(&rerun->suspended_operations);
    g_mutex_clear(&rerun->mutex);
    g_cond_clear(&rerun->changed);
    g_free(rerun);
}

Rerun *rerun_start(const SuiteOptions *options, const GPtrArray *operations, bool has_calls, gint64 deadline,
                   GError **error)
{
    Rerun *rerun = g_new(Rerun, 1);
    g_autoptr(GString) keys = g_string_new(nullptr);

    *rerun = (Rerun){.deadline = deadline,
                     .schemas = schema_cache_new(options->server->bindir),
                     .finder = has_calls ? nullptr
                                         : transaction_finder_new(
                                               (TransactionListener){begin_block, add_transaction, rerun}),
                     .operations = g_hash_table_new(g_str_hash, g_str_equal),
                     .deferred_functions = g_hash_table_new(nullptr, nullptr),
                     .cleaned_databases = g_hash_table_new(nullptr, nullptr),
                     .unreached_count = operations->len};
    g_mutex_init(&rerun->mutex);
    g_cond_init(&rerun->changed);
    for (guint i = 0; i < operations->len; i++) {
        ScanOperation *operation = operations->pdata[i];

        g_hash_table_insert(rerun->operations, operation->key, operation);
        g_string_append_printf(keys, "%s\n", operation->key);
    }

    SuiteRun *suite = suite_run_start(
        options,
        (SuiteObserver){prepare_request, add_statement, close_connection, end_suite, .context = rerun},
        keys->str, deadline, error);

    if (!suite) {
        free_rerun(rerun);
        return nullptr;
    }

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rerun->mutex);

    rerun->suite = suite;
    g_cond_broadcast(&rerun->changed);
    return rerun;
}

ScanOperation *rerun_wait_for_operation(Rerun *rerun)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rerun->mutex);

    if (rerun->current_operation && rerun->current_operation->callable)
        callable_resume_test(rerun->current_operation->callable);
    g_queue_remove(&rerun->suspended_operations, rerun->current_operation);
    g_cond_broadcast(&rerun->changed);
    while (!rerun->has_ended && g_queue_is_empty(&rerun->suspended_operations))
        g_cond_wait(&rerun->changed, &rerun->mutex);
    rerun->current_operation = rerun->has_ended ? nullptr : g_queue_peek_head(&rerun->suspended_operations);
    return rerun->current_operation;
}

void rerun_defer_function(Rerun *rerun, guint64 function_id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rerun->mutex);

    g_hash_table_add(rerun->deferred_functions, HASH_KEY(function_id));
}

bool rerun_finish(Rerun *rerun, GError **error)
{
    g_mutex_lock(&rerun->mutex);

    bool had_ended = rerun->has_ended;

    g_mutex_unlock(&rerun->mutex);

    bool is_complete =
        had_ended ? suite_run_wait(rerun->suite, error) != nullptr : deadline_fail_timeout(error);

    end_suite(rerun);
    suite_run_stop(rerun->suite);
    free_rerun(rerun);
    return is_complete;
}

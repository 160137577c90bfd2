#include "command/scan/inventory.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "command/scan/common_frame.h"
#include "command/scan/statement_class.h"
#include "command/scan/transaction_finder.h"
#include "sql/normalize.h"

/* A call's fingerprint is the hash of its function and its statements without values. For each fingerprint,
 * up to MAX_VALUE_VARIANTS calls are selected for new values, and up to MAX_VARIANTS for a new order of
 * values. One more may write other values to the same rows. */
constexpr guint MAX_VALUE_VARIANTS = 4;
constexpr guint MAX_VARIANTS = 7;

/* The limit, for each function, on selected fingerprints whose statements all occur in earlier fingerprints.
 */
constexpr guint MAX_RECOMBINED_FINGERPRINTS = 4;

/* The limit on selected calls with ScanOperation.is_early_exit, for each combination of the call's function
 * and the preceding operation's. */
constexpr guint MAX_EARLY_EXIT_CALLS = 3;

constexpr guint MAX_COMPARED_LITERALS = 24;
constexpr gsize MAX_KEY_LITERAL_BYTES = 64;
constexpr int MAX_NAME_COLUMNS = 80;

/* A literal, and the hash of the column or function that precedes it. */
typedef struct {
    guint64 name;
    guint64 rank; /* a number's value, or the first bytes of a string */
} Literal;

/* The summary of one call's statements. */
typedef struct {
    char *key;
    char *name; /* for a transaction: its first write, or else its first statement */
    SourceFrame test;
    CommonFrame all_frames;
    CommonFrame write_frames;
    GArray *statement_hashes; /* a set: of each statement's text without values, and of its stack */
    GArray *write_targets;    /* a set */
    GArray *literals;
    guint64 values_hash;  /* of the values that select its rows */
    guint64 payload_hash; /* of the other values, which it writes */
    guint64 order_hash;   /* of how each literal compares with the previous one for the same name */
    bool is_reset;        /* it sent a STATEMENT_RESET */
    bool has_error;
    ScanOperation *operation; /* once it is selected */
} Call;

typedef struct {
    GMutex mutex;
    GHashTable *calls_by_key;
    GPtrArray *calls;        /* Call, from hooks */
    GPtrArray *transactions; /* Call, from connections without hooks */
    TransactionFinder *finder;
    bool includes_readers; /* calls that do not write are selected too */
    _Atomic int statement_count;
} FirstRun;

static void free_call(gpointer data)
{
    Call *call = data;

    g_free(call->key);
    g_free(call->name);
    g_array_unref(call->statement_hashes);
    g_array_unref(call->write_targets);
    g_array_unref(call->literals);
    g_free(call);
}

static Call *add_call(GPtrArray *calls, const char *key)
{
    Call *call = g_new(Call, 1);

    *call = (Call){g_strdup(key), .statement_hashes = g_array_new(FALSE, FALSE, sizeof(guint64)),
                   .write_targets = g_array_new(FALSE, FALSE, sizeof(guint64)),
                   .literals = g_array_new(FALSE, FALSE, sizeof(Literal))};
    g_ptr_array_add(calls, call);
    return call;
}

static guint64 get_rank(const char *value)
{
    guint64 rank = 0;

    if (g_ascii_string_to_unsigned(value, 10, 0, G_MAXUINT64, &rank, nullptr))
        return rank;
    for (gsize i = 0; i < sizeof rank; i++)
        rank = rank << 8 | (guint8)(*value ? *value++ : 0);
    return rank;
}

static void add_literal(Call *call, Literal literal)
{
    for (guint i = call->literals->len; i-- > 0;) {
        Literal previous = g_array_index(call->literals, Literal, i);

        if (previous.name == literal.name) {
            call->order_hash = hash_mix(call->order_hash,
                                        1 + (literal.rank > previous.rank) - (literal.rank < previous.rank));
            break;
        }
    }
    g_array_append_val(call->literals, literal);
}

/* A time differs in every call. */
static bool is_time(const SqlToken *literal)
{
    const char *colon = memchr(literal->start, ':', literal->length);

    return colon && g_ascii_isdigit(colon[-1]);
}

/* The values that select rows are those of conditions, upserts and routines. */
static void add_literals(Call *call, const GArray *tokens)
{
    bool selects_rows = sql_token_in(sql_token_get(tokens, 0), "select call with") ||
                        sql_tokens_find(tokens, "on conflict") >= 0;
    guint64 name = 0;

    for (int i = 0; i < (int)tokens->len && call->literals->len < MAX_COMPARED_LITERALS; i++) {
        const SqlToken *token = sql_token_get(tokens, i);
        bool is_literal = token->kind == SQL_STRING || token->kind == SQL_NUMBER;

        selects_rows |= sql_token_in(token, "where from");
        if (sql_token_is_name(token) && !sql_token_in(token, "in any array"))
            name = hash_bytes(0, token->start, token->length);
        if (!selects_rows && is_literal && !is_time(token))
            call->payload_hash = hash_bytes(call->payload_hash, token->start, token->length);
        if (!selects_rows || !is_literal || token->length > MAX_KEY_LITERAL_BYTES || is_time(token))
            continue;

        g_autofree char *value = sql_token_get_value(token);

        call->values_hash = hash_text(call->values_hash, value);
        /* A driver sends a list as one array. */
        g_auto(GStrv) elements = g_strsplit_set(value, "{,}", -1);

        for (char **element = elements; *element; element++) {
            if (**element)
                add_literal(call, (Literal){name, get_rank(*element)});
        }
    }
}

static void add_to_call(Call *call, const char *sql, const CallStack *stack)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    StatementClass statement_class = statement_classify(tokens);

    if (statement_class == STATEMENT_CONTROL)
        return;

    g_autofree char *normalized_sql = sql_normalize_tokens(tokens);

    hash_set_add(call->statement_hashes, hash_text(GPOINTER_TO_SIZE(stack), normalized_sql));
    common_frame_add(&call->all_frames, stack);
    add_literals(call, tokens);
    call->is_reset |= statement_class == STATEMENT_RESET;
    if (!stack && call->write_targets->len == 0 && (!call->name || statement_class == STATEMENT_WRITE)) {
        g_free(call->name);
        call->name = text_to_single_line(normalized_sql, MAX_NAME_COLUMNS);
    }
    if (statement_class != STATEMENT_WRITE)
        return;
    common_frame_add(&call->write_frames, stack);
    hash_set_add(call->write_targets, statement_hash_target(tokens));
}

static void add_statement(void *context, SuiteConnection *connection, const char *sql)
{
    FirstRun *first_run = context;

    first_run->statement_count++;
    if (!connection->has_hooks)
        transaction_finder_add_statement(first_run->finder, connection, sql);
    if (!connection->call_key)
        return;

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&first_run->mutex);
    Call *call = g_hash_table_lookup(first_run->calls_by_key, connection->call_key);

    if (!call) {
        call = add_call(first_run->calls, connection->call_key);
        call->test = connection->call_site;
        g_hash_table_insert(first_run->calls_by_key, call->key, call);
    }
    add_to_call(call, sql, connection->stack);
}

static void add_error(void *context, SuiteConnection *connection)
{
    FirstRun *first_run = context;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&first_run->mutex);
    Call *call =
        connection->call_key ? g_hash_table_lookup(first_run->calls_by_key, connection->call_key) : nullptr;

    if (call)
        call->has_error = true;
}

static void add_transaction(void *context, const char *key, const GPtrArray *statements)
{
    FirstRun *first_run = context;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&first_run->mutex);
    Call *call = add_call(first_run->transactions, key);

    for (guint i = 0; i < statements->len; i++)
        add_to_call(call, statements->pdata[i], nullptr);
    if (call->write_targets->len == 0 && !first_run->includes_readers)
        g_ptr_array_set_size(first_run->transactions, (int)first_run->transactions->len - 1);
}

static void close_connection(void *context, SuiteConnection *connection)
{
    transaction_finder_close_connection(((FirstRun *)context)->finder, connection);
}

/* `counts` maps a hash to a number. Increments that, and returns its previous value. */
static guint increment_count(GHashTable *counts, guint64 hash)
{
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, HASH_KEY(hash)));

    g_hash_table_insert(counts, HASH_KEY(hash), GUINT_TO_POINTER(count + 1));
    return count;
}

/* Returns true if the call differs enough from the earlier ones, of which `counts` keeps track. */
static bool select_call(GHashTable *counts, const Call *call, guint64 function_id, guint64 fingerprint)
{
    enum {
        STATEMENT,
        RECOMBINED,
        FINGERPRINT,
        VARIANT,
        VALUES,
        SELECTED_ROWS,
        PAYLOAD,
        PAYLOAD_VARIANT,
        ORDER
    };
    bool has_new_statement = false;

    for (guint i = 0; i < call->statement_hashes->len; i++) {
        guint64 hash = hash_mix(function_id, g_array_index(call->statement_hashes, guint64, i));

        has_new_statement |= increment_count(counts, hash_mix(STATEMENT, hash)) == 0;
    }

    guint variant_count =
        GPOINTER_TO_UINT(g_hash_table_lookup(counts, HASH_KEY(hash_mix(VARIANT, fingerprint))));
    bool is_new_fingerprint = increment_count(counts, hash_mix(FINGERPRINT, fingerprint)) == 0;
    bool has_new_values =
        increment_count(counts, hash_mix(hash_mix(VALUES, fingerprint), call->values_hash)) == 0;
    bool has_new_order =
        increment_count(counts, hash_mix(hash_mix(ORDER, fingerprint), call->order_hash)) == 0;
    bool is_selected = is_new_fingerprint
                           ? has_new_statement || increment_count(counts, hash_mix(RECOMBINED, function_id)) <
                                                      MAX_RECOMBINED_FINGERPRINTS
                           : variant_count > 0 && has_new_values &&
                                 variant_count < (has_new_order ? MAX_VARIANTS : MAX_VALUE_VARIANTS);

    guint64 rows = hash_mix(fingerprint, call->values_hash);
    bool has_new_payload =
        increment_count(counts, hash_mix(hash_mix(PAYLOAD, rows), call->payload_hash)) == 0;

    if (is_selected) {
        increment_count(counts, hash_mix(VARIANT, fingerprint));
        increment_count(counts, hash_mix(SELECTED_ROWS, rows));
    }
    /* Two calls that add different members to one row's list lose an update, and two equal calls do not. */
    return is_selected || (has_new_payload && call->statement_hashes->len > 1 &&
                           g_hash_table_contains(counts, HASH_KEY(hash_mix(SELECTED_ROWS, rows))) &&
                           increment_count(counts, hash_mix(PAYLOAD_VARIANT, fingerprint)) == 0);
}

static ScanOperation *add_operation(Inventory *inventory, const Call *call, guint64 function_id,
                                    guint64 fingerprint)
{
    const SourceFrame *function = common_frame_get(&call->all_frames);
    ScanOperation *operation = g_new(ScanOperation, 1);

    *operation = (ScanOperation){g_strdup(call->key),
                                 g_strdup(function ? function->function : call->name),
                                 function ? *function : (SourceFrame){},
                                 call->test,
                                 function_id,
                                 fingerprint,
                                 .write_targets = g_array_ref(call->write_targets),
                                 .has_error = call->has_error};
    g_ptr_array_add(inventory->operations, operation);
    return operation;
}

/* `writers` maps the hash of a statement to an operation that sends it. Returns one of those if they send all
 * the statements of `call`, and otherwise nullptr. */
static const ScanOperation *find_writer(GHashTable *writers, const Call *call)
{
    const ScanOperation *writer = nullptr;

    for (guint i = 0; i < call->statement_hashes->len && (i == 0 || writer); i++)
        writer = g_hash_table_lookup(writers, HASH_KEY(g_array_index(call->statement_hashes, guint64, i)));
    return writer;
}

/* Selects calls that follow a selected one, and end before the writes that their function makes elsewhere. */
static void select_early_exit_calls(Inventory *inventory, const GPtrArray *calls, GHashTable *writers)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(nullptr, nullptr);
    const ScanOperation *previous = nullptr;

    for (guint i = 0; i < calls->len; i++) {
        const Call *call = calls->pdata[i];
        const ScanOperation *writer = call->write_targets->len == 0 ? find_writer(writers, call) : nullptr;

        if (!call->all_frames.stack)
            continue;
        if (call->write_targets->len > 0)
            previous = call->operation;
        if (!writer || !previous)
            continue;

        guint64 functions = hash_mix(writer->function_id, previous->function_id);

        if (increment_count(counts, hash_mix(functions, call->values_hash)) > 0 ||
            increment_count(counts, functions) >= MAX_EARLY_EXIT_CALLS)
            continue;

        ScanOperation *operation = add_operation(inventory, call, writer->function_id, writer->fingerprint);

        operation->is_early_exit = true;
    }
}

static void select_operations(Inventory *inventory, const FirstRun *first_run, bool has_calls)
{
    const GPtrArray *calls = has_calls ? first_run->calls : first_run->transactions;
    g_autoptr(GHashTable) counts = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) writers = g_hash_table_new(nullptr, nullptr);

    inventory->has_calls = has_calls;
    for (guint i = 0; i < calls->len; i++) {
        Call *call = calls->pdata[i];
        const SourceFrame *function = common_frame_get(&call->all_frames);

        if ((call->write_targets->len == 0 && !first_run->includes_readers) || (has_calls && !function))
            continue;
        if (call->is_reset && function &&
            !g_ptr_array_find(inventory->reset_functions, function->function, nullptr))
            g_ptr_array_add(inventory->reset_functions, (gpointer)function->function);
        if (call->is_reset)
            continue;

        guint64 function_id =
            !has_calls
                ? hash_set_sum(call->write_targets->len > 0 ? call->write_targets : call->statement_hashes)
                : common_frame_hash(call->write_frames.stack ? &call->write_frames : &call->all_frames);
        guint64 fingerprint =
            hash_mix(hash_mix(function_id, call->has_error), hash_set_sum(call->statement_hashes));

        inventory->call_count++;
        if (!select_call(counts, call, function_id, fingerprint))
            continue;
        call->operation = add_operation(inventory, call, function_id, fingerprint);
        for (guint j = 0; j < call->statement_hashes->len; j++)
            g_hash_table_insert(writers, HASH_KEY(g_array_index(call->statement_hashes, guint64, j)),
                                call->operation);
    }
    if (has_calls && !first_run->includes_readers)
        select_early_exit_calls(inventory, calls, writers);
}

static bool fail_without_operations(const Inventory *inventory, const SuiteRun *run, GError **error)
{
    if (suite_run_count_logins(run) == 0 && suite_run_count_rejected_logins(run) > 0)
        return error_set(error, TANGLE_ERROR_INPUT,
                         "make its database settings take the password from PGPASSWORD or DATABASE_URL",
                         "the suite connected with a wrong password, and exited with status %d%s",
                         inventory->exit_status, inventory->output);
    if (suite_run_count_logins(run) == 0)
        return error_set(
            error, TANGLE_ERROR_INPUT,
            "if it uses SQLite or an address of its own, make its test settings use PostgreSQL as "
            "DATABASE_URL says, or PGHOST, PGPORT, PGUSER, PGPASSWORD and PGDATABASE",
            "the suite never connected to the database, and exited with status %d%s", inventory->exit_status,
            inventory->output);
    return error_set(
        error, TANGLE_ERROR_INPUT,
        "the suite must create its schema in the empty database, and the application's code must be "
        "outside the installed packages and outside --test-files",
        "the suite sent %d statement%s, but no call into the application wrote or locked anything; it "
        "exited with status %d%s",
        inventory->statement_count, text_get_plural_suffix(inventory->statement_count),
        inventory->exit_status, inventory->output);
}

static Inventory *run_suite(FirstRun *first_run, const SuiteOptions *options, gint64 deadline, GError **error)
{
    SuiteObserver observer = {.add_statement = add_statement,
                              .close_connection = close_connection,
                              .add_error = add_error,
                              .context = first_run};
    g_autoptr(SuiteRun) run = suite_run_start(options, observer, nullptr, deadline, error);
    const Process *process = run ? suite_run_wait(run, error) : nullptr;

    if (!process)
        return nullptr;

    g_autoptr(Inventory) inventory = g_new0(Inventory, 1);

    inventory->operations = g_ptr_array_new_with_free_func((GDestroyNotify)scan_operation_free);
    inventory->reset_functions = g_ptr_array_new();
    inventory->exit_status = process->exit_status;
    inventory->output = process_get_output_tail(process);
    suite_run_stop(run);
    inventory->statement_count = first_run->statement_count;
    select_operations(inventory, first_run, true);
    if (inventory->operations->len == 0)
        select_operations(inventory, first_run, false);
    if (inventory->operations->len > 0 || fail_without_operations(inventory, run, error))
        return g_steal_pointer(&inventory);
    return nullptr;
}

Inventory *inventory_record(const SuiteOptions *options, bool includes_readers, gint64 deadline,
                            GError **error)
{
    g_autoptr(GHashTable) calls_by_key = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) calls = g_ptr_array_new_with_free_func(free_call);
    g_autoptr(GPtrArray) transactions = g_ptr_array_new_with_free_func(free_call);
    FirstRun first_run = {.calls_by_key = calls_by_key,
                          .calls = calls,
                          .transactions = transactions,
                          .includes_readers = includes_readers};

    g_mutex_init(&first_run.mutex);
    first_run.finder = transaction_finder_new(
        (TransactionListener){.add_operation = add_transaction, .context = &first_run});

    Inventory *inventory = run_suite(&first_run, options, deadline, error);

    transaction_finder_free(first_run.finder);
    g_mutex_clear(&first_run.mutex);
    return inventory;
}

void inventory_free(Inventory *inventory)
{
    g_ptr_array_unref(inventory->operations);
    g_ptr_array_unref(inventory->reset_functions);
    g_free(inventory->output);
    g_free(inventory);
}

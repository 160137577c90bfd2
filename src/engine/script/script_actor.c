#include "engine/script/script_actor.h"

#include "base/error.h"
#include "base/hash.h"
#include "pgtangle.h"

static const char *get_result_field(const void *result, char code)
{
    return PQresultErrorField(result, code);
}

static void receive_notice(void *connection, const PGresult *notice)
{
    connection_state_handle_notice(connection, get_result_field, notice);
}

bool script_actor_connect(ScriptActor *actor, GError **error)
{
    g_autofree char *role = sandbox_build_role_statement(actor->sandbox);
    PGconn *connection = sandbox_connect(actor->sandbox, nullptr, false, error);

    if (!connection)
        return false;
    actor->session = session_new(connection);
    PQsetNoticeReceiver(connection, receive_notice, &actor->connection);
    if (!role || query_run(connection, error, "%s", role))
        return true;
    if (!g_error_matches(*error, TANGLE_ERROR, TANGLE_ERROR_INPUT))
        return false;

    g_autoptr(GError) role_error = g_steal_pointer(error);

    return error_set(error, TANGLE_ERROR_INPUT, "create it in the setup", "--role: %s", role_error->message);
}

void script_actor_disconnect(ScriptActor *actor)
{
    g_clear_pointer(&actor->session, session_free);
}

static const ScenarioActor *get_definition(const ScriptActor *actor)
{
    return actor->sandbox->options.scenario->actors->pdata[actor->index];
}

static void open_script(ScriptActor *actor, bool is_session_setup)
{
    const ScenarioActor *definition = get_definition(actor);

    g_clear_pointer(&actor->position.cursor, script_cursor_free);
    actor->position =
        (ScriptPosition){script_cursor_new(is_session_setup ? definition->session_setup : definition->script,
                                           actor->sandbox->variables, definition->variables),
                         is_session_setup, -1};
}

void script_actor_start(ScriptActor *actor, const ActorSelection *selection)
{
    *actor = (ScriptActor){.sandbox = actor->sandbox,
                           .index = actor->index,
                           .session = actor->session,
                           .selection = selection,
                           .is_finished = selection->excluded_actors & ACTOR_BIT(actor->index)};

    int pid = PQbackendPID(actor->session->connection);
    Observer *observer = actor->sandbox->observer;

    connection_state_init(&actor->connection, pid, observer ? observer_find_slot(observer, pid) : nullptr);
    open_script(actor, get_definition(actor)->session_setup != nullptr);
}

void script_actor_stop(ScriptActor *actor)
{
    g_clear_pointer(&actor->position.cursor, script_cursor_free);
    g_clear_pointer(&actor->checkpoint.cursor, script_cursor_free);
    connection_state_clear(&actor->connection);
}

static void copy_position(ScriptPosition *to, const ScriptPosition *from)
{
    g_clear_pointer(&to->cursor, script_cursor_free);
    *to = *from;
    to->cursor = script_cursor_copy(from->cursor);
}

/* Returns the next statement of the actor's steps in the permutation, and after those of its teardown. */
static const Statement *get_next_listed_statement(ScriptActor *actor)
{
    const GArray *list = actor->selection->permutation;
    ScriptPosition *position = &actor->position;
    const Statement *statement =
        position->permutation_index < 0 ? nullptr : script_cursor_next(position->cursor);

    while (position->permutation_index < (int)list->len &&
           (!statement ||
            g_strcmp0(statement->step,
                      g_array_index(list, PermutationStep, position->permutation_index).step) != 0)) {
        do
            position->permutation_index++;
        while (position->permutation_index < (int)list->len &&
               g_array_index(list, PermutationStep, position->permutation_index).actor != actor->index);
        script_cursor_seek_step(position->cursor,
                                position->permutation_index < (int)list->len
                                    ? g_array_index(list, PermutationStep, position->permutation_index).step
                                    : nullptr);
        statement = script_cursor_next(position->cursor);
    }
    return statement;
}

static void store_script_warning(ScriptActor *actor)
{
    g_autoptr(GError) warning = script_cursor_take_warning(actor->position.cursor);

    if (warning && actor->step && !actor->step->script_warning)
        actor->step->script_warning = g_strdup(warning->message);
}

static void advance_script(ScriptActor *actor)
{
    if (actor->connection.steps->len == 0 && actor->sandbox->options.scenario->max_attempts > 1) {
        copy_position(&actor->checkpoint, &actor->position);
        actor->chained_isolation = actor->connection.block == BLOCK_NONE ? ISOLATION_UNSPECIFIED
                                   : actor->connection.isolation         ? actor->connection.isolation
                                                                         : ISOLATION_UNKNOWN;
    }
    if (actor->position.is_in_session_setup)
        actor->statement = script_cursor_next(actor->position.cursor);
    if (actor->position.is_in_session_setup && !actor->statement)
        open_script(actor, false);
    if (!actor->position.is_in_session_setup)
        actor->statement = actor->selection->permutation ? get_next_listed_statement(actor)
                                                         : script_cursor_next(actor->position.cursor);
    actor->is_finished = !actor->statement;
    actor->control = actor->statement ? driver_read_control(actor->statement->sql) : (Control){};
    store_script_warning(actor);
}

guint64 script_actor_get_identity(bool is_in_session_setup, int statement_index)
{
    return hash_mix(is_in_session_setup, statement_index);
}

ActorState script_actor_get_state(ScriptActor *actor, Request *request)
{
    bool is_commit_pending = actor->connection.block == BLOCK_IMPLICIT && !actor->shares_message_with_next;

    if (actor->is_waiting_for_response)
        return ACTOR_BUSY;
    if (!is_commit_pending && !actor->statement && !actor->is_finished)
        advance_script(actor);
    if (!is_commit_pending && actor->is_finished)
        return ACTOR_DONE;
    if (is_commit_pending) {
        *request = (Request){.kind = STEP_SYNC,
                             .sql = "COMMIT",
                             .location = actor->step->location,
                             .name = actor->step->name,
                             .identity = actor->step->first_in_transaction->identity};
    } else {
        *request = (Request){.kind = STEP_STATEMENT,
                             .sql = actor->statement->sql,
                             .control = actor->control,
                             .location = actor->statement->location,
                             .name = actor->statement->step,
                             .identity = script_actor_get_identity(actor->position.is_in_session_setup,
                                                                   actor->statement->index)};
    }
    request->connection = &actor->connection;
    request->permutation_index = actor->position.permutation_index;
    request->bypasses_scheduler =
        actor->position.is_in_session_setup && !actor->has_retried && !actor->selection->is_serial;
    if (is_commit_pending && !connection_state_holds_locks(&actor->connection) &&
        !step_has_failed(actor->step))
        request->bypasses_scheduler = request->is_auxiliary = true;
    return ACTOR_READY;
}

static bool send_statement(ScriptActor *actor, Step *step, GError **error)
{
    const Statement *statement = g_steal_pointer(&actor->statement);
    ControlKind kind = step->control.kind;
    bool ends_transaction = kind == CONTROL_COMMIT || kind == CONTROL_ROLLBACK;
    /* libpq has no COPY in a pipeline. */
    bool is_copy = g_ascii_strncasecmp(step->sql, "copy", strlen("copy")) == 0;
    Delivery delivery = connection_state_get_delivery(&actor->connection, step->control,
                                                      statement->shares_message_with_next || is_copy);
    g_autofree char *sql = step->injected_sqlstate ? driver_build_failing_sql(step)
                                                   : driver_apply_isolation(actor->sandbox, step->sql);
    g_autofree char *message =
        g_strconcat(delivery == DELIVER_IN_BLOCK ? "BEGIN;" : "",
                    step->injected_sqlstate && ends_transaction ? "ROLLBACK;" : "", sql, nullptr);

    step->is_row_count_tested = statement->is_row_count_tested;
    step->result_bit = statement->result_bit;
    step->row_count_bit = statement->row_count_bit;
    step->input_bits = statement->input_bits;
    actor->shares_message_with_next = statement->shares_message_with_next;
    actor->session->copy_data = statement->copy_data;
    actor->is_in_own_block = (actor->is_in_own_block || delivery == DELIVER_IN_BLOCK) && !ends_transaction &&
                             kind != CONTROL_BEGIN;
    actor->is_sync_pending = delivery == DELIVER_UNCOMMITTED;
    return (actor->is_sync_pending ? session_send_uncommitted : session_send)(actor->session, message, error);
}

/* Ends a transaction that no BEGIN of the script opened. */
static bool send_transaction_end(ScriptActor *actor, const char *sql, GError **error)
{
    bool is_sync_pending = actor->is_sync_pending;

    actor->is_sync_pending = actor->is_in_own_block = false;
    return is_sync_pending ? session_send_sync(actor->session, error)
                           : session_send(actor->session, sql, error);
}

/* Fails the commit of a transaction that no BEGIN of the script opened. */
static bool send_failing_commit(ScriptActor *actor, const Step *step, GError **error)
{
    g_autofree char *sql = driver_build_failing_sql(step);
    g_autofree char *message = g_strconcat("ROLLBACK;", sql, nullptr);

    if (!actor->is_sync_pending)
        return send_transaction_end(actor, message, error);
    actor->is_sync_pending = false;
    return session_send_each(actor->session, (const char *[]){sql, nullptr}, error);
}

/* Ends the script, as psql does when it loses its connection. The backend is kept for the next run, so it
 * must release what its exit would. */
static bool drop_connection(ScriptActor *actor, GError **error)
{
    actor->is_finished = actor->is_rolling_back = true;
    actor->shares_message_with_next = false;
    return send_transaction_end(actor, "ROLLBACK;" DRIVER_UNLOCK_ALL_SQL, error);
}

bool script_actor_send_step(ScriptActor *actor, Step *step, GError **error)
{
    actor->step = step;
    actor->is_waiting_for_response = true;
    if (step->fault == FAULT_DISCONNECT)
        return drop_connection(actor, error);
    if (step->fault == FAULT_ROLLBACK && step->kind == STEP_SYNC)
        return send_failing_commit(actor, step, error);
    return step->kind == STEP_SYNC ? send_transaction_end(actor, "COMMIT", error)
                                   : send_statement(actor, step, error);
}

static void record_rows(Step *step, const PGresult *result)
{
    int count = PQnfields(result);
    g_autofree const char **texts = g_new(const char *, 2 * count + 1);

    step->tag = g_strdup(PQcmdStatus((PGresult *)result));
    for (int row = 0; row < PQntuples(result); row++) {
        for (int column = 0; column < count; column++) {
            texts[column] = PQfname(result, column);
            texts[count + column] = query_get_text(result, row, column);
        }
        step_add_row(step, count, texts, texts + count);
    }
}

static void record_outcome(ScriptActor *actor, const PGresult *result)
{
    Step *step = actor->step;

    if (result && PQresultStatus(result) == PGRES_FATAL_ERROR)
        step_set_failure(step, get_result_field, result);
    else if (result && step->kind == STEP_STATEMENT)
        record_rows(step, result);
    if (result && (step->kind == STEP_STATEMENT || step_has_failed(step)))
        script_cursor_report_result(actor->position.cursor, result);
    store_script_warning(actor);
}

/* Returns the BEGIN that a COMMIT AND CHAIN implied, for a retry of that transaction. */
static const Statement *get_chained_begin(ScriptActor *actor)
{
    static const char *const begins[] = {[ISOLATION_READ_COMMITTED] = "BEGIN ISOLATION LEVEL READ COMMITTED",
                                         [ISOLATION_REPEATABLE_READ] =
                                             "BEGIN ISOLATION LEVEL REPEATABLE READ",
                                         [ISOLATION_SERIALIZABLE] = "BEGIN ISOLATION LEVEL SERIALIZABLE",
                                         [ISOLATION_UNKNOWN] = "BEGIN"};

    actor->chained_begin = (Statement){.sql = (char *)begins[actor->chained_isolation],
                                       .location = actor->step->first_in_transaction->location,
                                       .index = -1};
    return &actor->chained_begin;
}

/* Prepares a retry if the failure allows one. Returns true if the whole transaction must be rolled back. */
static bool handle_failure(ScriptActor *actor)
{
    Step *step = actor->step;

    actor->shares_message_with_next = false;
    /* A migration stops at its first error. */
    actor->is_finished = get_definition(actor)->is_migration;
    if (actor->is_finished)
        return true;
    step->is_failure_handled = pgtangle_is_retryable(step->failure.sqlstate) &&
                               actor->attempt + 1 < actor->sandbox->options.scenario->max_attempts;
    if (step->is_failure_handled) {
        actor->attempt++;
        actor->has_retried = true;
        actor->statement = actor->chained_isolation ? get_chained_begin(actor) : nullptr;
        actor->control = (Control){.kind = CONTROL_BEGIN, .isolation = actor->chained_isolation};
        copy_position(&actor->position, &actor->checkpoint);
    }
    return step->is_failure_handled || actor->is_in_own_block || actor->is_sync_pending;
}

static TransactionBlock get_current_block(const ScriptActor *actor)
{
    PGTransactionStatusType status = PQtransactionStatus(actor->session->connection);

    if (actor->is_sync_pending || (actor->is_in_own_block && status == PQTRANS_INTRANS))
        return BLOCK_IMPLICIT;
    return status == PQTRANS_INTRANS ? BLOCK_OPEN : status == PQTRANS_INERROR ? BLOCK_FAILED : BLOCK_NONE;
}

bool script_actor_receive(ScriptActor *actor, GError **error)
{
    Step *step = actor->step;
    bool is_complete = false;

    if (!session_receive(actor->session, &is_complete, error)) {
        g_autofree char *location = source_location_format(step->location);

        g_prefix_error(error, "%s: ", location);
        return false;
    }
    if (!is_complete)
        return true;
    if (!actor->is_rolling_back) {
        record_outcome(actor, session_get_result(actor->session));
        if (driver_resolve_fault(step, get_current_block(actor)))
            return drop_connection(actor, error);
        /* The error is sent before the locks are freed, so the step lasts until the server is ready. */
        actor->is_rolling_back =
            step_has_failed(step) && handle_failure(actor) && get_current_block(actor) != BLOCK_NONE;
        if (actor->is_rolling_back)
            return send_transaction_end(actor, "ROLLBACK", error);
    }
    step->block_after = get_current_block(actor);
    step->is_completed = true;
    actor->is_waiting_for_response = actor->is_rolling_back = false;
    if (step->block_after == BLOCK_NONE && !step->is_failure_handled)
        actor->attempt = 0;
    actor->is_in_own_block &= step->block_after == BLOCK_IMPLICIT;
    return true;
}

#include "base/hash.h"
#include "engine/scheduler/observation_private.h"

static void backend_free(gpointer data)
{
    ObservedBackend *backend = data;

    g_hash_table_unref(backend->snapshots);
    g_ptr_array_unref(backend->row_locks);
    g_array_unref(backend->writes);
    g_array_unref(backend->notifications);
    g_array_unref(backend->value_indexes);
    g_array_unref(backend->savepoints);
    g_array_unref(backend->serializable_reads);
    g_array_unref(backend->counted_scans);
    g_free(backend);
}

Observation *observation_new(Trace *trace, EventBuilder *builder, const Sandbox *sandbox,
                             bool records_details)
{
    Observation *observation = g_new(Observation, 1);

    *observation = (Observation){.trace = trace,
                                 .builder = builder,
                                 .observer = sandbox->observer,
                                 .migration_actor = scenario_get_migration_actor(sandbox->options.scenario),
                                 .has_programs = scenario_has_programs(sandbox->options.scenario),
                                 .records_details = records_details,
                                 .now.move = -1,
                                 .symmetry = event_builder_get_options(builder)->symmetry,
                                 .disabled_rules = event_builder_get_options(builder)->disabled_rules,
                                 .committed_changes = g_hash_table_new(nullptr, nullptr),
                                 .unlocked_rows = g_hash_table_new(nullptr, nullptr),
                                 .backends = g_hash_table_new_full(nullptr, nullptr, nullptr, backend_free),
                                 .locks = g_hash_table_new(nullptr, nullptr),
                                 .row_ids = g_hash_table_new(nullptr, nullptr),
                                 .replacers = g_hash_table_new(nullptr, nullptr),
                                 .last_lockers = g_hash_table_new(nullptr, nullptr),
                                 .interned_values = g_hash_table_new(nullptr, nullptr)};
    return observation;
}

void observation_free(Observation *observation)
{
    free_held_locks(observation);
    g_hash_table_unref(observation->backends);
    g_hash_table_unref(observation->locks);
    g_hash_table_unref(observation->row_ids);
    g_hash_table_unref(observation->replacers);
    g_hash_table_unref(observation->last_lockers);
    g_hash_table_unref(observation->interned_values);
    g_hash_table_unref(observation->committed_changes);
    g_hash_table_unref(observation->unlocked_rows);
    g_free(observation);
}

void observation_set_move(Observation *observation, int move)
{
    observation->now.move = move;
}

int observation_get_position(const Observation *observation)
{
    return observation->now.position;
}

static ObservedBackend *get_backend(Observation *observation, ConnectionState *connection)
{
    ObservedBackend *backend = g_hash_table_lookup(observation->backends, GINT_TO_POINTER(connection->pid));

    if (!backend) {
        backend = g_new(ObservedBackend, 1);
        *backend = (ObservedBackend){.snapshots = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                                     .transaction_number = ++observation->transaction_count,
                                     .row_locks = g_ptr_array_new(),
                                     .writes = g_array_new(FALSE, FALSE, sizeof(PendingWrite)),
                                     .notifications = g_array_new(FALSE, FALSE, sizeof(Notification)),
                                     .value_indexes = g_array_new(FALSE, FALSE, sizeof(guint)),
                                     .savepoints = g_array_new(FALSE, FALSE, sizeof(UndoMark)),
                                     .time_indexes = {-1, -1},
                                     .counted_scans = g_array_new(FALSE, FALSE, sizeof(CountedScan)),
                                     .serializable_reads = g_array_new(FALSE, FALSE, sizeof(guint32))};
        g_hash_table_insert(observation->backends, GINT_TO_POINTER(connection->pid), backend);
    }
    backend->connection = connection;
    return backend;
}

void observation_begin_step(Observation *observation, ConnectionState *connection, Step *step)
{
    ObservedBackend *backend = get_backend(observation, connection);

    backend->step = step;
    backend->routine_text = nullptr;
    backend->procedure_query = 0;
    if (connection->slot)
        connection->slot->actor_label_columns =
            step->kind == STEP_STATEMENT ? get_actor_label_columns(observation, step) : 0;
    backend->row_value_count = backend->value_indexes->len;
    g_array_set_size(backend->serializable_reads, 0);
    g_array_set_size(backend->counted_scans, 0);
}

/* A client driver's own queries may be absent from another run, so they must not change the events. */
bool is_event_open(const Observation *observation, const ObservedBackend *backend)
{
    const Step *step = backend->step;

    return event_builder_get_actor(observation->builder) == step->actor &&
           !(step->bypasses_scheduler && step->is_auxiliary && step->kind != STEP_SYNC);
}

void add_access(Observation *observation, const ObservedBackend *backend, Access access)
{
    if (is_event_open(observation, backend))
        event_builder_add_access(observation->builder, access);
}

Operation *add_operation(Observation *observation, ObservedBackend *backend, Operation operation)
{
    bool is_implied = operation.kind == OPERATION_LOCK && operation.lock.flags & REQUEST_IS_IMPLIED;
    bool is_strong_table_lock = operation.kind == OPERATION_LOCK &&
                                operation.lock.target == TARGET_RELATION &&
                                operation.lock.mode > LOCK_ROW_EXCLUSIVE;
    bool is_write_over_limit =
        operation.kind == OPERATION_WRITE && backend->step->operation_count >= MAX_DETAILED_STEP_OPERATIONS;

    operation.step = backend->step;
    operation.moment = observation->now;
    operation.origin = backend->routine_text;
    operation.label = g_steal_pointer(&backend->label);
    if (backend->step->operation_count >= MAX_STEP_OPERATIONS && !is_strong_table_lock &&
        (!observation->records_details || is_implied || is_write_over_limit)) {
        backend->step->effects |= EFFECT_OMITS_OPERATIONS;
        return nullptr;
    }

    Operation *copy = g_memdup2(&operation, sizeof operation);

    backend->step->operation_count++;
    g_ptr_array_add(observation->trace->operations, copy);
    return copy;
}

ActorSet get_actors(const Observation *observation, const int *pids, int count)
{
    ActorSet actors = 0;

    for (int i = 0; i < count; i++) {
        const ObservedBackend *backend = g_hash_table_lookup(observation->backends, GINT_TO_POINTER(pids[i]));

        actors |= backend ? ACTOR_BIT(backend->step->actor) : 0;
    }
    return actors;
}

static const char *copy_text(Observation *observation, const Record *record)
{
    return record->payload_size > 0
               ? g_string_chunk_insert_len(observation->trace->strings, (const char *)(record + 1),
                                           record->payload_size)
               : nullptr;
}

/* An operation that may end a wait must stay in an event of its own, even without an access. */
static void keep_event_separate(Observation *observation, const ObservedBackend *backend)
{
    if (is_event_open(observation, backend))
        event_builder_add_flags(observation->builder, 0);
}

static void observe_point(Observation *observation, ObservedBackend *backend, const Record *record,
                          LogPosition *position)
{
    position->point = (PausePoint){record->mode, record->number};
    position->follows_deferred_work = record->flags != 0;
    if (!is_event_open(observation, backend))
        return;
    if (position->follows_deferred_work)
        event_builder_add_flags(observation->builder, EVENT_ENDS_MOVE);
    event_builder_close(observation->builder, position->point);
    event_builder_open(observation->builder, backend->step->actor);
}

static void observe_subtransaction(Observation *observation, ObservedBackend *backend, TransactionEvent event)
{
    GArray *savepoints = backend->savepoints;

    if (event == TRANSACTION_ABORTED)
        add_confined_catalog_read(observation, backend);
    if (event == TRANSACTION_BEGAN) {
        g_array_append_vals(savepoints, (UndoMark[]){get_undo_mark(backend)}, 1);
    } else if (savepoints->len > 0) {
        UndoMark mark = g_array_index(savepoints, UndoMark, savepoints->len - 1);

        g_array_set_size(savepoints, savepoints->len - 1);
        if (event == TRANSACTION_ABORTED)
            undo_to_mark(observation, backend, mark);
    }
}

static void observe_notification(Observation *observation, ObservedBackend *backend, const Record *record)
{
    const char *channel = copy_text(observation, record);

    backend->step->effects |= EFFECT_NOTIFIES;
    g_array_append_vals(backend->notifications,
                        &(Notification){backend->step->actor, channel, channel + strlen(channel) + 1}, 1);
}

static void observe_origin(Observation *observation, ObservedBackend *backend, const Record *record)
{
    const char *previous = backend->routine_text;

    if (!previous || strlen(previous) != record->payload_size ||
        memcmp(previous, record + 1, record->payload_size) != 0)
        backend->routine_text = copy_text(observation, record);
}

static void observe_opaque_operation(Observation *observation, ObservedBackend *backend)
{
    backend->step->effects |= EFFECT_IS_OPAQUE;
    observe_used_columns(observation, 0, 1);
    if (is_event_open(observation, backend))
        event_builder_add_flags(observation->builder, EVENT_IS_OPAQUE);
}

static void observe_sequence_state(Observation *observation, ObservedBackend *backend, const Record *record)
{
    backend->step->effects |= EFFECT_USES_SEQUENCE | EFFECT_USES_SEQUENCE_STATE;
    add_access(observation, backend,
               (Access){hash_mix(RULE_SEQUENCE, record->relation), record->mode ? ACCESS_WRITE : ACCESS_READ,
                        .rule = RULE_SEQUENCE});
}

/* A script shows whether it tests a count that it receives. A program is assumed to. */
static void observe_row_count_use(Observation *observation, ObservedBackend *backend, RowCountUse use)
{
    Step *step = backend->step;

    step->is_row_count_tested = use != ROW_COUNT_DISCARDED && step->row_count_bit;
    if (use == ROW_COUNT_TESTED || (use == ROW_COUNT_KEPT && step->startup_settings))
        add_operation(observation, backend, (Operation){.kind = OPERATION_ROW_COUNT_TEST});
}

static void observe_session_data_read(const Trace *trace, Step *reader, StepId writer_id)
{
    for (guint i = trace->steps->len; i-- > 0;) {
        const Step *step = trace->steps->pdata[i];

        if (step == reader->session_data_writer)
            return;
        if (step->id != writer_id)
            continue;
        if (step->first_in_transaction != reader->first_in_transaction)
            reader->session_data_writer = step;
        return;
    }
}

static void observe_rounded_time(Trace *trace, const Record *record)
{
    if (!trace->rounded_periods)
        trace->rounded_periods = g_array_new(FALSE, FALSE, sizeof(ClockRollover));
    g_array_append_vals(trace->rounded_periods,
                        &(ClockRollover){record->mode, .offset_ms = (gint64)record->first}, 1);
}

/* The log of a waiting request may have these records before the wait. */
static bool may_precede_result(RecordKind kind)
{
    return kind == RECORD_RESULT || kind == RECORD_WAIT || kind == RECORD_SNAPSHOT || kind == RECORD_OPAQUE ||
           kind == RECORD_TRANSACTION_ID || kind == RECORD_RELEASE;
}

static void observe_record(Observation *observation, ObservedBackend *backend, const Record *record,
                           LogPosition *position)
{
    observation->now.position++;
    if (!may_precede_result(record->kind))
        complete_request(observation, backend);
    observe_symmetry_record(observation, backend, record);
    observe_state_record(observation, backend, record);
    switch (record->kind) {
    case RECORD_POINT:
        observe_point(observation, backend, record, position);
        break;
    case RECORD_SNAPSHOT:
        observe_snapshot(observation, backend, record);
        break;
    case RECORD_READ:
        observe_read(observation, backend, record);
        break;
    case RECORD_ROW_ORDER_UNUSED:
        observe_unused_row_order(observation, backend, record->mode);
        break;
    case RECORD_COLUMNS_USED:
        observe_used_columns(observation, record->relation, record->first);
        break;
    case RECORD_SERIALIZABLE_READ:
        observe_serializable_read(observation, backend, record->relation);
        break;
    case RECORD_REQUEST:
        observe_request(observation, backend, record);
        break;
    case RECORD_RESULT:
        observe_result(observation, backend, record);
        break;
    case RECORD_RELEASE:
        observe_release(observation, backend, record);
        break;
    case RECORD_WAIT:
        position->has_timeout = record->flags & WAIT_HAS_TIMEOUT;
        observe_wait(observation, backend, record);
        break;
    case RECORD_WRITE:
        observe_write(observation, backend, record);
        break;
    case RECORD_SPECULATION_END:
        backend->speculation.value_count = backend->value_indexes->len;
        if (!record->mode)
            undo_to_mark(observation, backend, backend->speculation);
        keep_event_separate(observation, backend);
        break;
    case RECORD_RECHECK:
        /* A recheck executes a copy of the plan, whose rows are not counted. */
        g_array_set_size(backend->counted_scans, 0);
        discard_values(observation, backend, backend->row_value_count);
        break;
    case RECORD_VALUE:
        observe_value(observation, backend, record);
        break;
    case RECORD_TIME_USED:
        observe_time_use(observation, backend, record);
        break;
    case RECORD_TIME_ROUNDED:
        observe_rounded_time(observation->trace, record);
        break;
    case RECORD_RANDOM_USED:
        observation->trace->coverage_gaps |= GAP_RANDOM | (record->mode ? GAP_RANDOM_TEXT : 0);
        break;
    case RECORD_SEQUENCE_STATE:
        observe_sequence_state(observation, backend, record);
        break;
    case RECORD_TRANSACTION_ID:
        observe_transaction_id(observation, backend, record);
        break;
    case RECORD_CATALOG_WRITE:
        observe_catalog_write(observation, backend, record->mode);
        break;
    case RECORD_CATALOG_READ:
        observe_catalog_read(observation, backend, record->mode);
        break;
    case RECORD_TABLE_WORK:
        g_array_append_vals(observation->trace->whole_table_operations,
                            &(WholeTableOperation){record->mode, record->relation, backend->step,
                                                   observation->now, copy_text(observation, record)},
                            1);
        break;
    case RECORD_OPAQUE:
        if (record->mode)
            memset(&observation->trace->required_tracking.relations, 0xFF, sizeof(RelationSet));
        observe_opaque_operation(observation, backend);
        break;
    case RECORD_NOTIFICATION:
        observe_notification(observation, backend, record);
        break;
    case RECORD_LISTEN:
        observation->trace->required_tracking.has_listener = true;
        break;
    case RECORD_SESSION_DATA_READ:
        observe_session_data_read(observation->trace, backend->step, record->first);
        break;
    case RECORD_DURATION_USED:
        observation->trace->uses_durations = true;
        break;
    case RECORD_SLEEP:
        observe_sleep(observation, backend);
        break;
    case RECORD_WRITE_QUERY:
        backend->step->effects |= EFFECT_ATTEMPTS_WRITE;
        backend->row_value_count = backend->value_indexes->len;
        add_operation(observation, backend,
                      (Operation){.kind = OPERATION_WRITE_QUERY,
                                  .relation = record->relation,
                                  .write_query = {record->second}});
        break;
    case RECORD_ROW_COUNT_USE:
        observe_row_count_use(observation, backend, record->mode);
        break;
    case RECORD_SUBTRANSACTION:
        observe_subtransaction(observation, backend, record->mode);
        if (record->number)
            keep_event_separate(observation, backend);
        break;
    case RECORD_TRANSACTION:
        if (record->mode == TRANSACTION_PREPARED)
            observe_opaque_operation(observation, backend);
        observe_transaction_end(observation, backend, record->mode);
        break;
    case RECORD_POLLING:
        observation->trace->coverage_gaps |= record->mode ? GAP_LONG_LOOP : GAP_POLLING;
        break;
    case RECORD_PROCEDURE_QUERY:
        backend->procedure_query = record->first;
        break;
    case RECORD_RELATION_NAME:
        g_hash_table_insert(observation->trace->relation_names, GUINT_TO_POINTER(record->relation),
                            (gpointer)copy_text(observation, record));
        break;
    case RECORD_LABEL:
        backend->label = copy_text(observation, record);
        break;
    case RECORD_ORIGIN:
        observe_origin(observation, backend, record);
        break;
    case RECORD_KIND_COUNT:
        g_assert_not_reached();
    }
}

static LogPosition observe_log(Observation *observation, ConnectionState *connection, const guint8 *log,
                               guint32 size)
{
    ObservedBackend *backend = get_backend(observation, connection);
    LogPosition position = {};

    for (guint32 offset = 0; offset < size; offset += record_get_size((const Record *)(log + offset)))
        observe_record(observation, backend, (const Record *)(log + offset), &position);
    return position;
}

LogPosition observation_read_log(Observation *observation, ConnectionState *connection)
{
    ObserverSlot *slot = connection->slot;

    if (!slot)
        return (LogPosition){};

    LogPosition position =
        observe_log(observation, connection, observer_get_log(observation->observer, slot), slot->log_size);

    slot->log_size = 0;
    return position;
}

/* The record of a wait is interpreted together with the slots, which change once the backend continues. */
void observation_continue_full_log(Observation *observation, ConnectionState *connection)
{
    guint32 size = connection->slot->log_size;
    g_autofree guint8 *log = g_memdup2(observer_get_log(observation->observer, connection->slot), size);
    bool has_wait = false;

    for (guint32 offset = 0; offset < size; offset += record_get_size((const Record *)(log + offset)))
        has_wait |= ((const Record *)(log + offset))->kind == RECORD_WAIT;
    if (has_wait)
        observe_log(observation, connection, log, size);
    connection->slot->log_size = 0;
    observer_send_command(connection->slot, COMMAND_RESUME);
    if (!has_wait)
        observe_log(observation, connection, log, size);
}

void observation_end_step(Observation *observation, ConnectionState *connection)
{
    ObservedBackend *backend = get_backend(observation, connection);

    observation_read_log(observation, connection);
    complete_request(observation, backend);
    observe_symmetry_step_end(observation, backend);
    observe_state_step_end(observation, backend);
}

void observation_add_wait(Observation *observation, ConnectionState *connection, LockTagType type,
                          const int *blocker_pids, int blocker_count)
{
    ObservedBackend *backend = get_backend(observation, connection);
    LockWait wait = {.type = type, .blocker_count = MIN(blocker_count, OBSERVER_MAX_BLOCKERS)};

    for (int i = 0; i < wait.blocker_count; i++)
        wait.blocker_pids[i] = blocker_pids[i];
    observation->now.position++;
    add_wait(observation, backend, wait);
    if (is_event_open(observation, backend))
        event_builder_close_at_wait(observation->builder, nullptr, false);
}

void observation_time_out(Observation *observation, ConnectionState *connection)
{
    fail_request(observation, get_backend(observation, connection));
}

int observation_count_other_releases(Observation *observation, const ConnectionState *connection)
{
    const ObservedBackend *backend =
        g_hash_table_lookup(observation->backends, GINT_TO_POINTER(connection->pid));

    return observation->release_count - backend->release_count;
}

void observation_read_invariant_log(Observation *observation, ObserverSlot *slot)
{
    const guint8 *log = observer_get_log(observation->observer, slot);

    for (guint32 offset = 0; offset < slot->log_size;) {
        const Record *record = (const Record *)(log + offset);

        if (record->kind == RECORD_READ)
            observe_actor_label_read(observation, record);
        if (record->kind == RECORD_READ && record->flags & READ_DEPENDS_ON_ROW_ORDER)
            event_builder_add_late_access(observation->builder, NO_EVENT,
                                          (LateAccess){.predicate = intern_predicate(observation, record)});
        if (record->kind == RECORD_COLUMNS_USED)
            observe_used_columns(observation, record->relation, record->first);
        if (record->kind == RECORD_TRANSACTION_ID)
            observation->trace->required_tracking.has_transaction_ids = true;
        offset += record_get_size(record);
    }
    slot->log_size = 0;
}

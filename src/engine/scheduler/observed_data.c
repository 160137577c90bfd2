/* Tracks what each transaction reads, writes and generates, up to its commit or rollback. */
#include "base/hash.h"
#include "engine/scheduler/observation_private.h"

/* The second object of RULE_CATALOG, which orders uncommitted catalog writes. */
constexpr guint32 CATALOG_WRITERS = 1;

/* Its third object, which stands for the changes of a migration's confined DDL. */
constexpr guint32 CONFINED_CHANGES = 2;

static Origin get_current_origin(Observation *observation, const ObservedBackend *backend)
{
    return (Origin){is_event_open(observation, backend)
                        ? event_builder_reserve_late_access(observation->builder)
                        : NO_EVENT,
                    observation->now};
}

void add_late_access(Observation *observation, Origin origin, LateAccess access)
{
    if (origin.event_index != NO_EVENT)
        event_builder_add_late_access(observation->builder, origin.event_index, access);
}

/* Returns the first block with that id, and frees `block` unless it is the first. */
static const void *intern_block(Observation *observation, guint64 id, void *block)
{
    const void *first = g_hash_table_lookup(observation->interned_values, HASH_KEY(id));

    if (first) {
        g_free(block);
        return first;
    }
    g_hash_table_insert(observation->interned_values, HASH_KEY(id), block);
    return trace_adopt(observation->trace, block);
}

const Predicate *intern_predicate(Observation *observation, const Record *record)
{
    Predicate *predicate = predicate_new(record);

    return intern_block(observation,
                        hash_mix(hash_mix(predicate->id, predicate->flags), predicate->named_columns),
                        predicate);
}

/* A backend sees another's catalog changes when it next takes a snapshot or a table lock. */
void add_catalog_read(Observation *observation, const ObservedBackend *backend)
{
    add_access(observation, backend, make_access(RULE_CATALOG, 0, ACCESS_READ));
}

void add_confined_catalog_read(Observation *observation, const ObservedBackend *backend)
{
    if (observation->migration_actor >= 0)
        add_access(observation, backend, make_access(RULE_CATALOG, CONFINED_CHANGES, ACCESS_READ));
}

/* An operation may make any serializable transaction fail once one of them has committed while it is open.
 * Before that, its order matters only relative to conflicting operations and to the ends of transactions. */
static void add_serializable_activity(Observation *observation, const ObservedBackend *backend)
{
    add_access(
        observation, backend,
        make_access(RULE_SERIALIZABLE, 0, backend->has_overlapped_commit ? ACCESS_WRITE : ACCESS_READ));
}

/* A scan continues between the operations of its step, so each of them counts as reading. */
void add_serializable_reads(Observation *observation, const ObservedBackend *backend)
{
    for (guint i = 0; i < backend->serializable_reads->len; i++)
        add_access(observation, backend,
                   make_access(RULE_SERIALIZABLE, g_array_index(backend->serializable_reads, guint32, i),
                               ACCESS_READ));
    if (backend->serializable_reads->len > 0)
        add_serializable_activity(observation, backend);
}

void observe_serializable_read(Observation *observation, ObservedBackend *backend, guint32 relation)
{
    guint index = 0;

    while (index < backend->serializable_reads->len &&
           g_array_index(backend->serializable_reads, guint32, index) != relation)
        index++;
    if (index == backend->serializable_reads->len)
        g_array_append_val(backend->serializable_reads, relation);
    add_serializable_reads(observation, backend);
}

void observe_snapshot(Observation *observation, ObservedBackend *backend, const Record *record)
{
    Origin origin = get_current_origin(observation, backend);

    g_hash_table_insert(backend->snapshots, GUINT_TO_POINTER(record->number),
                        g_memdup2(&origin, sizeof origin));
    backend->step->has_first_snapshot |= (record->flags & SNAPSHOT_IS_FOR_TRANSACTION) != 0;
    add_catalog_read(observation, backend);
    /* A rewritten table is empty under an older snapshot. */
    if (record->flags & SNAPSHOT_IS_FOR_TRANSACTION)
        add_confined_catalog_read(observation, backend);
    if (record->flags & SNAPSHOT_IS_SERIALIZABLE && is_event_open(observation, backend)) {
        backend->is_serializable = true;
        add_serializable_activity(observation, backend);
    }
}

/* `stamp` is the number of a RECORD_SNAPSHOT, or 0. A read without one sees the current state. A read under a
 * snapshot from before the run depends on no commit. */
static Origin find_snapshot(Observation *observation, const ObservedBackend *backend, guint32 stamp)
{
    const Origin *origin = g_hash_table_lookup(backend->snapshots, GUINT_TO_POINTER(stamp));

    return origin       ? *origin
           : stamp == 0 ? get_current_origin(observation, backend)
                        : (Origin){NO_EVENT, {-1, 0}};
}

void observe_read(Observation *observation, ObservedBackend *backend, const Record *record)
{
    const Predicate *predicate = intern_predicate(observation, record);
    Origin snapshot = find_snapshot(observation, backend, record->number);
    /* A rule's further query runs only if those before it succeed. */
    bool is_planned = observation->has_programs && record->flags & READ_IS_PLANNED &&
                      !(backend->step->effects & (EFFECT_LOCKS | EFFECT_WRITES));
    LateAccess access = {.predicate = predicate,
                         .hidden_step_id = backend->step->effects & EFFECT_WRITES ? 0 : backend->step->id,
                         .planned_step = is_planned ? backend->step : nullptr};

    backend->step->effects |= EFFECT_READS;
    add_operation(observation, backend,
                  (Operation){OPERATION_READ, record->relation,
                              .read = {predicate, snapshot.moment, backend->procedure_query}});
    if (record->mode)
        observe_counted_scan(observation, backend,
                             (CountedScan){access, snapshot, .counter_number = record->mode});
    else
        add_late_access(observation, snapshot, access);
}

void observe_write(Observation *observation, ObservedBackend *backend, const Record *record)
{
    int actor = backend->step->actor;
    guint64 object = record->first ? get_row_object(observation, record->relation, record->first)
                                   : hash_mix(hash_mix(TARGET_ROW, actor),
                                              ~(guint64)observation->insertion_counts[actor]++);
    RowChange *new_change =
        row_change_new(record, holds_lock(observation, backend, object, LOCK_ACCESS_EXCLUSIVE));
    const RowChange *change = intern_block(observation, new_change->id, new_change);

    if (record->flags & WRITE_IS_SPECULATIVE)
        backend->speculation = get_undo_mark(backend);
    if (record->first)
        g_hash_table_insert(observation->replacers,
                            HASH_KEY(get_version_key(record->relation, record->first)),
                            GINT_TO_POINTER(backend->transaction_number));
    if (record->second)
        g_hash_table_insert(observation->row_ids, HASH_KEY(get_version_key(record->relation, record->second)),
                            HASH_KEY(object));
    backend->step->effects |= EFFECT_WRITES | EFFECT_ATTEMPTS_WRITE;
    backend->row_value_count = backend->value_indexes->len;

    PendingWrite write = {change,
                          add_operation(observation, backend,
                                        (Operation){OPERATION_WRITE, record->relation, .object = object,
                                                    .write = {change, MOMENT_NEVER}}),
                          object, observe_state_write(observation, backend, change, object)};
    const PendingWrite *previous =
        backend->writes->len > 0 ? &g_array_index(backend->writes, PendingWrite, backend->writes->len - 1)
                                 : nullptr;

    /* A batch's rows without values are all the same change. */
    if (write.operation || !previous || previous->change != change || record->flags & WRITE_IS_SPECULATIVE)
        g_array_append_val(backend->writes, write);
    if (record->second && is_event_open(observation, backend))
        event_builder_add_new_version(observation->builder, change);
    if (record->flags & WRITE_IS_SERIALIZABLE) {
        add_access(observation, backend, make_access(RULE_SERIALIZABLE, record->relation, ACCESS_PUBLISH));
        add_serializable_activity(observation, backend);
        add_serializable_reads(observation, backend);
    }
}

static int get_time_slot(ValueSource source)
{
    return source == SOURCE_STATEMENT_TIME;
}

void observe_value(Observation *observation, ObservedBackend *backend, const Record *record)
{
    GArray *values = observation->trace->generated_values;
    ValueSource source = record->mode;
    bool is_start_time = source == SOURCE_TRANSACTION_TIME || source == SOURCE_STATEMENT_TIME;
    GeneratedValue value = {.actor = backend->step->actor,
                            .source = source,
                            .is_used = !is_start_time,
                            .sequence = record->relation,
                            .hash = (guint32)record->second,
                            .is_descending = record->flags != 0,
                            .tick_number = record->number,
                            .statement_id = backend->step->statement_id,
                            .value = (gint64)record->first};

    g_array_append_val(backend->value_indexes, values->len);
    if (is_start_time) {
        backend->time_origins[get_time_slot(source)] = get_current_origin(observation, backend);
        backend->time_indexes[get_time_slot(source)] = (int)values->len;
        backend->is_time_exposed[get_time_slot(source)] = false;
        backend->row_value_count = backend->value_indexes->len;
        if (is_event_open(observation, backend))
            event_builder_add_clock_tick(observation->builder, make_access(RULE_CLOCK, 0, ACCESS_PUBLISH));
    } else if (source == SOURCE_SEQUENCE) {
        backend->step->effects |= EFFECT_USES_SEQUENCE;
        if (record->relation != TRANSACTION_ID_SEQUENCE)
            add_access(observation, backend, make_access(RULE_SEQUENCE, record->relation, ACCESS_WRITE));
    } else if (source == SOURCE_CLOCK_TIME) {
        backend->step->effects |= EFFECT_USES_CLOCK;
        add_access(observation, backend, make_access(RULE_CLOCK, 0, ACCESS_WRITE));
    } else {
        backend->step->effects |= EFFECT_USES_RANDOM;
    }
    g_array_append_val(values, value);
}

void observe_time_use(Observation *observation, ObservedBackend *backend, const Record *record)
{
    int slot = get_time_slot(record->mode);

    backend->step->effects |= EFFECT_USES_CLOCK;
    if (backend->time_indexes[slot] < 0)
        return;

    GeneratedValue *value =
        &g_array_index(observation->trace->generated_values, GeneratedValue, backend->time_indexes[slot]);

    value->is_used = true;
    if (backend->is_time_exposed[slot])
        return;
    backend->is_time_exposed[slot] = !(record->flags & TIME_USE_IS_INTERNAL);
    if (backend->is_time_exposed[slot])
        add_late_access(observation, backend->time_origins[slot],
                        (LateAccess){.access = make_access(RULE_CLOCK, 0, ACCESS_WRITE)});
    else
        observe_internal_time_use(observation, backend->time_origins[slot], record);
}

/* Two sleeps commute, but each changes the time that another actor reads. */
void observe_sleep(Observation *observation, ObservedBackend *backend)
{
    backend->step->effects |= EFFECT_USES_CLOCK;
    add_access(observation, backend, make_access(RULE_CLOCK, 0, ACCESS_PUBLISH));
    if (is_event_open(observation, backend))
        event_builder_add_sleep(observation->builder);
}

void observe_transaction_id(Observation *observation, ObservedBackend *backend, const Record *record)
{
    observation->trace->required_tracking.has_transaction_ids = true;
    observation->trace->inspects_transaction_ids |=
        record->mode != TRANSACTION_ID_ASSIGNED && record->mode != TRANSACTION_ID_OBTAINED;
    if (record->mode == TRANSACTION_ID_ASSIGNED) {
        backend->has_transaction_id = true;
        add_access(observation, backend, make_access(RULE_TRANSACTION_ID, 0, ACCESS_WRITE));
    } else if (record->mode == TRANSACTION_STATUS_READ) {
        /* No Operation describes this read, so the oracle must not reason about the step. */
        backend->step->effects |= EFFECT_IS_OPAQUE;
        add_access(observation, backend, make_access(RULE_TRANSACTION_ID, 0, ACCESS_READ));
    } else if (record->mode == TRANSACTION_IDS_LISTED) {
        add_late_access(observation, find_snapshot(observation, backend, record->number),
                        (LateAccess){.access = make_access(RULE_TRANSACTION_ID, 0, ACCESS_READ)});
    }
}

void observe_catalog_read(Observation *observation, const ObservedBackend *backend,
                          bool sees_uncommitted_writes)
{
    if (sees_uncommitted_writes)
        add_access(observation, backend, make_access(RULE_CATALOG, CATALOG_WRITERS, ACCESS_READ));
    else
        add_confined_catalog_read(observation, backend);
}

void observe_catalog_write(Observation *observation, ObservedBackend *backend, bool is_confined)
{
    backend->step->effects |= EFFECT_CHANGES_CATALOG;
    observe_used_columns(observation, 0, 1);
    backend->has_confined_write |= is_confined;
    backend->has_catalog_write |= !is_confined;
    add_access(observation, backend, make_access(RULE_CATALOG, CATALOG_WRITERS, ACCESS_WRITE));
}

UndoMark get_undo_mark(const ObservedBackend *backend)
{
    return (UndoMark){backend->row_locks->len, backend->writes->len, backend->notifications->len,
                      backend->value_indexes->len};
}

void discard_values(Observation *observation, ObservedBackend *backend, guint kept_count)
{
    for (guint i = kept_count; i < backend->value_indexes->len; i++)
        g_array_index(observation->trace->generated_values, GeneratedValue,
                      g_array_index(backend->value_indexes, guint, i))
            .is_discarded = true;
    g_array_set_size(backend->value_indexes, MIN(kept_count, backend->value_indexes->len));
    backend->row_value_count = backend->value_indexes->len;
}

void undo_to_mark(Observation *observation, ObservedBackend *backend, UndoMark mark)
{
    release_row_locks(observation, backend, mark.lock_count);
    discard_values(observation, backend, mark.value_count);
    g_array_set_size(backend->writes, MIN(mark.write_count, backend->writes->len));
    g_array_set_size(backend->notifications, MIN(mark.notification_count, backend->notifications->len));
    if (backend->has_catalog_write)
        add_access(observation, backend, make_access(RULE_CATALOG, CATALOG_WRITERS, ACCESS_WRITE));
    /* The end of a transaction, or the abort of a subtransaction, changes the status of its id. */
    if (backend->has_transaction_id)
        add_access(observation, backend, make_access(RULE_TRANSACTION_ID, 0, ACCESS_PUBLISH));
}

/* The server delivers equal notifications of one transaction once. */
static void deliver_notifications(Observation *observation, const ObservedBackend *backend)
{
    g_autoptr(GHashTable) delivered =
        backend->notifications->len > 0 ? g_hash_table_new(nullptr, nullptr) : nullptr;

    for (guint i = 0; i < backend->notifications->len; i++) {
        const Notification *notification = &g_array_index(backend->notifications, Notification, i);

        if (g_hash_table_add(delivered,
                             HASH_KEY(hash_text(hash_text(0, notification->channel), notification->message))))
            g_array_append_vals(observation->trace->notifications, notification, 1);
    }
}

static void commit_writes(Observation *observation, ObservedBackend *backend)
{
    bool has_changes = backend->writes->len > 0 || backend->notifications->len > 0 ||
                       backend->has_catalog_write || backend->has_confined_write;

    for (guint i = 0; i < backend->writes->len; i++) {
        const PendingWrite *write = &g_array_index(backend->writes, PendingWrite, i);

        if (write->operation)
            write->operation->write.committed = observation->now;
        observe_state_commit(observation, backend, write);
        observe_committed_version(observation, backend, write);
        if (is_event_open(observation, backend))
            event_builder_add_committed_row(observation->builder, write->change);
    }
    deliver_notifications(observation, backend);
    if (backend->notifications->len > 0 && is_event_open(observation, backend))
        event_builder_add_notification(observation->builder);
    if (backend->has_catalog_write)
        add_access(observation, backend, make_access(RULE_CATALOG, 0, ACCESS_PUBLISH));
    observation->trace->required_tracking.has_catalog_commit |= backend->has_catalog_write;
    if (backend->has_confined_write)
        add_access(observation, backend, make_access(RULE_CATALOG, CONFINED_CHANGES, ACCESS_PUBLISH));
    backend->step->effects |= EFFECT_COMMITS;
    backend->step->commit_count++;
    if (backend->procedure_query && !backend->step->procedure_commits)
        backend->step->procedure_commits = g_array_new(FALSE, FALSE, sizeof(Moment));
    if (backend->procedure_query)
        g_array_append_val(backend->step->procedure_commits, observation->now);
    backend->release_count += has_changes;
    observation->release_count += has_changes;
    observation->trace->writing_actors |= has_changes ? ACTOR_BIT(backend->step->actor) : 0;
    g_array_set_size(backend->value_indexes, 0);
}

static void note_serializable_commit(Observation *observation)
{
    GHashTableIter iterator;
    ObservedBackend *backend = nullptr;

    for (g_hash_table_iter_init(&iterator, observation->backends);
         g_hash_table_iter_next(&iterator, nullptr, (gpointer *)&backend);)
        backend->has_overlapped_commit |= backend->is_serializable;
}

void observe_transaction_end(Observation *observation, ObservedBackend *backend, TransactionEvent outcome)
{
    if (outcome != TRANSACTION_ABORTED)
        commit_writes(observation, backend);
    else
        add_confined_catalog_read(observation, backend);
    if (outcome != TRANSACTION_ABORTED && backend->is_serializable)
        note_serializable_commit(observation);
    if (backend->is_serializable)
        add_access(observation, backend, make_access(RULE_SERIALIZABLE, 0, ACCESS_WRITE));
    undo_to_mark(observation, backend, (UndoMark){});
    g_array_set_size(backend->savepoints, 0);
    g_array_set_size(backend->serializable_reads, 0);
    backend->transaction_number = ++observation->transaction_count;
    backend->time_indexes[get_time_slot(SOURCE_TRANSACTION_TIME)] = -1;
    backend->is_serializable = backend->has_overlapped_commit = false;
    backend->has_confined_write = backend->has_catalog_write = backend->has_transaction_id = false;
}

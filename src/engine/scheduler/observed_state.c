/* Hashes what each event observes and commits, so that the explorer can recognize equal states. See "Equal
 * states" in ../dpor/README.md. */
#include "base/hash.h"
#include "engine/scheduler/observation_private.h"

static guint64 get_value(GHashTable *table, guint64 key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(table, HASH_KEY(key)));
}

static void add_value(GHashTable *table, guint64 key, guint64 value)
{
    g_hash_table_insert(table, HASH_KEY(key), HASH_KEY(get_value(table, key) + value));
}

static bool is_tracking(const Observation *observation)
{
    return observation->symmetry && !observation->has_unknown_state;
}

static void add_input(Observation *observation, const ObservedBackend *backend, guint64 input)
{
    if (is_event_open(observation, backend))
        event_builder_add_input(observation->builder, input);
}

/* Adds a value that outlasts the transaction, since the oracle or the actor's later steps can depend on it.
 */
static void add_to_summary(Observation *observation, const ObservedBackend *backend, guint64 value)
{
    guint64 *summary = &observation->history_hashes[backend->step->actor];

    *summary = hash_mix(*summary, value);
    add_input(observation, backend, value);
}

static void add_data_change(Observation *observation, const ObservedBackend *backend, guint64 change)
{
    if (is_event_open(observation, backend))
        event_builder_add_data_change(observation->builder, change);
}

static void mark_state_unknown(Observation *observation)
{
    observation->has_unknown_state = true;
    event_builder_mark_state_unknown(observation->builder);
}

void observe_state_record(Observation *observation, ObservedBackend *backend, const Record *record)
{
    if (!is_tracking(observation))
        return;
    switch (record->kind) {
    case RECORD_READ:
        add_to_summary(observation, backend, intern_predicate(observation, record)->id);
        break;
    case RECORD_WRITE_QUERY:
    case RECORD_ROW_COUNT_USE:
        add_to_summary(observation, backend, hash_mix(record->kind << 8 | record->mode, record->relation));
        break;
    case RECORD_VALUE:
        if (record->mode != SOURCE_TRANSACTION_TIME && record->mode != SOURCE_STATEMENT_TIME)
            add_to_summary(observation, backend, hash_mix(record->relation, record->first));
        break;
    case RECORD_TIME_USED:
        int index = backend->time_indexes[record->mode == SOURCE_STATEMENT_TIME];

        if (index >= 0)
            add_to_summary(observation, backend,
                           g_array_index(observation->trace->generated_values, GeneratedValue, index).value);
        break;
    case RECORD_NOTIFICATION:
        add_to_summary(observation, backend, hash_bytes(0, (const char *)(record + 1), record->payload_size));
        break;
    case RECORD_SUBTRANSACTION:
    case RECORD_TRANSACTION:
        if (record->mode == TRANSACTION_ABORTED)
            add_to_summary(observation, backend, record->kind);
        break;
    case RECORD_SEQUENCE_STATE:
    case RECORD_CATALOG_WRITE:
    case RECORD_OPAQUE:
    case RECORD_LISTEN:
        mark_state_unknown(observation);
        break;
    default:
        break;
    }
}

/* A lock gives access to the latest version of a row. A key's check can see any row of its table. */
void observe_state_request(Observation *observation, ObservedBackend *backend, RequestResult result,
                           bool has_other_holder)
{
    const Operation *request = &backend->request;
    LockTarget target = request->lock.target;

    if (!is_tracking(observation))
        return;

    guint64 inserted_values = get_value(observation->unlocked_rows, request->object);

    /* From now on accesses name the row by its inserter, so that name is part of the state. */
    if (g_hash_table_remove(observation->unlocked_rows, HASH_KEY(request->object)))
        add_data_change(observation, backend, hash_mix(~request->object, inserted_values));
    add_input(observation, backend, hash_mix(request->object, request->lock.mode << 8 | result));
    if (target == TARGET_ROW || target == TARGET_KEY)
        add_input(observation, backend,
                  get_value(observation->committed_changes,
                            target == TARGET_ROW ? request->object : request->relation));
    if (result == RESULT_NOT_AVAILABLE)
        add_to_summary(observation, backend, request->object);
    /* A deferred check now depends on the other holder's uncommitted row. */
    if (target == TARGET_KEY && has_other_holder)
        mark_state_unknown(observation);
}

/* The intermediate values cancel in the sum of these results, so it depends on each row's first and last
 * values and its number of writes. */
guint64 observe_state_write(Observation *observation, ObservedBackend *backend, const RowChange *change,
                            guint64 object)
{
    guint64 hashes[2] = {};

    for (RowVersion version = VERSION_OLD; is_tracking(observation) && version <= VERSION_NEW; version++) {
        if (change->has_version[version] && !row_change_hash_version(change, version, &hashes[version]))
            mark_state_unknown(observation);
    }
    if (!is_tracking(observation))
        return 0;

    guint64 state_hash_delta = change->has_version[VERSION_OLD]
                                   ? hash_mix(object, hashes[VERSION_NEW]) -
                                         hash_mix(object, hashes[VERSION_OLD]) + hash_mix(object, 1)
                                   : hash_mix(change->relation, hashes[VERSION_NEW]);

    if (!change->has_version[VERSION_OLD])
        add_value(observation->unlocked_rows, object, state_hash_delta);
    add_input(observation, backend, state_hash_delta);
    /* A label says which actor has inserted the row. */
    add_to_summary(observation, backend,
                   backend->connection->slot->actor_label_columns ? state_hash_delta : change->relation);
    return state_hash_delta;
}

void observe_state_commit(Observation *observation, ObservedBackend *backend, const PendingWrite *write)
{
    if (!is_tracking(observation))
        return;
    add_value(observation->committed_changes, write->object, write->state_hash_delta);
    add_value(observation->committed_changes, write->change->relation, write->state_hash_delta);
    add_data_change(observation, backend, write->state_hash_delta);
}

void observe_state_step_end(Observation *observation, ObservedBackend *backend)
{
    const Step *step = backend->step;

    if (!is_tracking(observation))
        return;

    guint64 response = hash_text(hash_mix(step->identity, step->rows_hash), step->tag);

    add_to_summary(observation, backend,
                   hash_text(hash_text(response, step->failure.sqlstate), step->failure.message));
    if (is_event_open(observation, backend) && step->block_after == BLOCK_NONE &&
        backend->connection->session_lock_count == 0 &&
        (!has_session_state(observation, backend) || observation->disabled_rules & 1U << RULE_SESSION_STATE))
        event_builder_set_summary(observation->builder, observation->history_hashes[step->actor]);
}

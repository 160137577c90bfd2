#include "engine/search/run_features.h"

#include "base/hash.h"
#include "engine/oracle/history.h"

/* Larger numbers of written rows are distinguished only by their parity. */
constexpr guint MAX_EXACT_ROW_COUNT = 3;

static guint64 hash_statement(const Step *step)
{
    return hash_mix(step->identity, step->actor);
}

/* The hash leaves out the relation, since a random key may select a partition. */
static guint64 hash_operation(const Operation *operation)
{
    guint64 hash = hash_mix(hash_statement(operation->step), operation->kind);

    switch (operation->kind) {
    case OPERATION_READ:
        return hash_mix(hash, operation->read.predicate->named_columns);
    case OPERATION_LOCK:
        return hash_mix(hash_mix(hash, operation->lock.target), operation->lock.mode);
    case OPERATION_WRITE_QUERY:
        return hash_mix(hash, operation->write_query.nested_text_hash);
    default:
        return hash;
    }
}

static bool is_table_lock(const Operation *operation)
{
    return operation->kind == OPERATION_LOCK && operation->lock.target == TARGET_RELATION;
}

ActorSet features_add_branches(GHashTable *features, const Trace *trace)
{
    guint64 previous_statements[MAX_ACTORS] = {};
    ActorSet actors = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        guint64 feature = hash_mix(previous_statements[step->actor], hash_statement(step));

        if (step->kind != STEP_STATEMENT)
            continue;
        feature = hash_mix(hash_text(feature, step->failure.sqlstate), step->effects & EFFECT_NOTIFIES);
        actors |= g_hash_table_add(features, HASH_KEY(feature)) ? ACTOR_BIT(step->actor) : 0;
        previous_statements[step->actor] = hash_statement(step);
    }
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        /* Which table locks a run lists depends on its Tracking. */
        if (!is_table_lock(operation) && g_hash_table_add(features, HASH_KEY(hash_operation(operation))))
            actors |= ACTOR_BIT(operation->step->actor);
    }
    return actors;
}

ActorSet features_add_row_counts(GHashTable *features, const Trace *trace, guint schedule_number)
{
    g_autoptr(GHashTable) row_counts = g_hash_table_new(nullptr, nullptr);
    ActorSet actors = 0;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->kind == OPERATION_WRITE)
            g_hash_table_insert(
                row_counts, (gpointer)operation->step,
                GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(row_counts, operation->step)) + 1));
    }
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        guint row_count = GPOINTER_TO_UINT(g_hash_table_lookup(row_counts, step));
        guint bucket = row_count <= MAX_EXACT_ROW_COUNT ? row_count : MAX_EXACT_ROW_COUNT + 1 + row_count % 2;

        if (step->effects & EFFECT_ATTEMPTS_WRITE &&
            g_hash_table_add(features,
                             HASH_KEY(hash_mix(hash_mix(~hash_statement(step), schedule_number), bucket))))
            actors |= ACTOR_BIT(step->actor);
    }
    return actors;
}

/* Returns true if two statements of different actors lock one row, key or advisory lock for the first time,
 * or if an actor takes two such locks in a new order. */
static bool add_shared_locks(GHashTable *features, const Trace *trace)
{
    g_autoptr(GHashTable) last_steps = g_hash_table_new(nullptr, nullptr);
    guint64 previous_pairs[MAX_ACTORS] = {};
    bool has_new_feature = false;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *lock = trace->operations->pdata[i];

        if (lock->kind != OPERATION_LOCK || is_table_lock(lock))
            continue;

        const Step *other = g_hash_table_lookup(last_steps, HASH_KEY(lock->object));

        if (other && other->actor != lock->step->actor) {
            guint64 pair = hash_mix(hash_statement(other), hash_statement(lock->step));
            guint64 *previous_pair = &previous_pairs[lock->step->actor];

            has_new_feature |= g_hash_table_add(features, HASH_KEY(hash_mix(*previous_pair, pair)));
            *previous_pair = pair;
        }
        g_hash_table_insert(last_steps, HASH_KEY(lock->object), (gpointer)lock->step);
    }
    return has_new_feature;
}

/* Returns true if `step` uses a value of a column that another actor's statement has used before, and that
 * pair of statements is new. */
static bool add_value_use(GHashTable *features, GHashTable *last_steps, const Operation *operation,
                          guint32 column_number, guint32 value_hash)
{
    guint64 column = hash_mix(operation->relation, column_number);
    bool has_new_feature = false;

    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        gpointer key = HASH_KEY(hash_mix(hash_mix(column, value_hash), actor));
        const Step *other = g_hash_table_lookup(last_steps, key);

        if (actor == operation->step->actor)
            g_hash_table_insert(last_steps, key, (gpointer)operation->step);
        else if (other)
            has_new_feature |= g_hash_table_add(
                features,
                HASH_KEY(hash_mix(column_number, hash_statement(other) + hash_statement(operation->step))));
    }
    return has_new_feature;
}

/* A statement uses the values that it looks up, and those of the rows that it writes. */
static bool add_shared_values(GHashTable *features, const Trace *trace)
{
    g_autoptr(GHashTable) last_steps = g_hash_table_new(nullptr, nullptr);
    bool has_new_feature = false;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];
        const RowChange *change = operation->kind == OPERATION_WRITE ? operation->write.change : nullptr;
        EqualityCondition condition;

        for (guint32 cursor = 0; operation->kind == OPERATION_READ &&
                                 predicate_next_equality(operation->read.predicate, &cursor, &condition);) {
            for (guint32 j = 0; j < condition.value_count; j++)
                has_new_feature |= add_value_use(features, last_steps, operation, condition.column_number,
                                                 condition.value_hashes[j]);
        }
        for (guint32 number = 1; change && number <= row_change_get_column_count(change); number++)
            has_new_feature |= add_value_use(
                features, last_steps, operation, number,
                row_change_get_value_hash(
                    change, change->has_version[VERSION_NEW] ? VERSION_NEW : VERSION_OLD, number));
    }
    return has_new_feature;
}

/* A random key may select the partition that another actor locks. */
static bool add_locked_tables(GHashTable *features, const Trace *trace)
{
    g_autoptr(GHashTable) lockers = g_hash_table_new(nullptr, nullptr);
    bool has_new_feature = false;

    for (int pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < trace->operations->len; i++) {
            const Operation *operation = trace->operations->pdata[i];
            const Step *locker = g_hash_table_lookup(lockers, GUINT_TO_POINTER(operation->relation));

            if (pass == 0 && is_table_lock(operation) && operation->lock.mode > LOCK_ROW_EXCLUSIVE)
                g_hash_table_insert(lockers, GUINT_TO_POINTER(operation->relation),
                                    (gpointer)operation->step);
            if (pass == 1 && locker && locker->actor != operation->step->actor && !is_table_lock(operation))
                has_new_feature |= g_hash_table_add(
                    features, HASH_KEY(hash_mix(hash_statement(locker), hash_operation(operation))));
        }
    }
    return has_new_feature;
}

bool features_add_conflicts(GHashTable *features, const Trace *trace)
{
    bool has_new_feature = add_shared_locks(features, trace);

    has_new_feature |= add_locked_tables(features, trace);

    for (guint i = 0; i < trace->invariants->len; i++) {
        if (!g_array_index(trace->invariants, InvariantResult, i).holds)
            has_new_feature |= g_hash_table_add(features, HASH_KEY(hash_mix(0, i)));
    }
    return add_shared_values(features, trace) || has_new_feature;
}

static bool overlaps_other_write(const Trace *trace, const Operation *read)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (write->kind == OPERATION_WRITE && write->step->actor != read->step->actor &&
            read_overlaps_write(read, write))
            return true;
    }
    return false;
}

ActorSet features_add_contended_scans(GHashTable *features, const Trace *trace)
{
    ActorSet actors = 0;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *read = trace->operations->pdata[i];

        if (read->kind != OPERATION_READ || read->read.predicate->flags & READ_IS_SINGLE_ROW ||
            !read->step->sql)
            continue;

        gpointer feature =
            HASH_KEY(hash_text(hash_mix(read->read.predicate->id, read->step->actor), read->step->sql));

        if (!g_hash_table_contains(features, feature) && overlaps_other_write(trace, read)) {
            g_hash_table_add(features, feature);
            actors |= ACTOR_BIT(read->step->actor);
        }
    }
    return actors;
}

#include "engine/oracle/value_dependence.h"

#include "engine/oracle/history.h"

/* Beyond this many pairs of a read and a write, some read is assumed to match, which costs further serial
 * runs. An invisible id is a finding by itself, so it is never assumed. */
constexpr gsize MAX_COMPARED_PAIRS = 200'000;

static GHashTable *collect_value_hashes(const Trace *trace)
{
    GHashTable *hashes = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->generated_values->len; i++) {
        const GeneratedValue *value = &g_array_index(trace->generated_values, GeneratedValue, i);

        if (value->is_used && value_order_get_group(value))
            g_hash_table_add(hashes, GUINT_TO_POINTER(value->hash));
    }
    return hashes;
}

static bool has_generated_value(const RowChange *change, guint64 columns, GHashTable *value_hashes)
{
    for (guint32 column = 1; column <= row_change_get_column_count(change); column++) {
        if (columns & observer_get_column_bit((int)column) &&
            g_hash_table_contains(value_hashes,
                                  GUINT_TO_POINTER(row_change_get_value_hash(change, VERSION_NEW, column))))
            return true;
    }
    return false;
}

/* Returns true if a read of one row may compare a value of its own with one that `change` has stored. That is
 * ruled out only if it merely locates the row, or is an UPDATE such as "n = n + 1" whose step generates no
 * value or has another column to store it in. */
static bool may_compare_values(const Operation *operation, guint64 assigned_columns, const RowChange *change,
                               GHashTable *value_hashes)
{
    const Predicate *read = operation->read.predicate;
    bool generates_value = operation->step->effects & (EFFECT_USES_CLOCK | EFFECT_USES_SEQUENCE);
    guint64 columns =
        read->columns & row_change_get_modified_columns(change) & ~predicate_get_compared_columns(read);

    return columns && (!(read->flags & READ_IS_WRITE_TARGET) || columns & (columns - 1) ||
                       columns & ~assigned_columns || (generates_value && columns == assigned_columns) ||
                       columns & predicate_get_condition_columns(read) ||
                       has_generated_value(change, columns, value_hashes));
}

/* Returns the columns that the step of the operation at `index` changes with its next write. */
static guint64 find_assigned_columns(const Trace *trace, guint index)
{
    const Step *step = ((const Operation *)trace->operations->pdata[index])->step;

    for (guint i = index; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step->actor == step->actor &&
            (operation->step != step || operation->kind == OPERATION_WRITE))
            return operation->step == step ? row_change_get_modified_columns(operation->write.change) : 0;
    }
    return 0;
}

static bool is_visible_input(const Trace *trace, guint index, const Operation *write,
                             GHashTable *value_hashes)
{
    const Operation *read = trace->operations->pdata[index];
    const Predicate *predicate = read->read.predicate;
    const RowChange *change = write->write.change;

    return write->write.committed.position < read->read.snapshot.position &&
           predicate_may_match(predicate, change, VERSION_NEW) &&
           predicate_is_sensitive_to(predicate, change) &&
           (!(predicate->flags & READ_IS_SINGLE_ROW) ||
            may_compare_values(read, find_assigned_columns(trace, index), change, value_hashes));
}

/* Returns true if `read` looks for the id of a row that it cannot see, as "id = my_id - 1" may. */
static bool searches_for_invisible_id(const Operation *read, const Operation *write, GHashTable *value_hashes)
{
    const Predicate *predicate = read->read.predicate;
    const RowChange *change = write->write.change;

    return predicate->flags & READ_IS_SINGLE_ROW && !change->has_version[VERSION_OLD] &&
           write->write.committed.position > read->read.snapshot.position &&
           predicate_may_match(predicate, change, VERSION_NEW) &&
           has_generated_value(change, predicate_get_compared_columns(predicate), value_hashes);
}

/* Returns true if the condition of `read` tests a column in which a write that it cannot see stores a
 * generated value, as "served = my_ticket - 1" does. */
static bool misses_generated_value(const Operation *read, const Operation *write, GHashTable *value_hashes)
{
    const Predicate *predicate = read->read.predicate;
    const RowChange *change = write->write.change;

    return write->write.committed.position > read->read.snapshot.position &&
           predicate_may_match(predicate, change, VERSION_NEW) &&
           has_generated_value(
               change, predicate_get_condition_columns(predicate) & row_change_get_modified_columns(change),
               value_hashes);
}

/* An upsert and a BEFORE trigger see a row without a scan, once it is locked and before it is written. */
static bool inspects_locked_row(const Trace *trace, guint index, const Operation *write)
{
    const Operation *lock = trace->operations->pdata[index];

    return lock->lock.target == TARGET_ROW && lock->object == write->object &&
           lock->lock.mode >= LOCK_EXCLUSIVE && lock->step->effects & EFFECT_ATTEMPTS_WRITE &&
           write->write.committed.position < lock->moment.position &&
           (index + 1 == trace->operations->len ||
            ((const Operation *)trace->operations->pdata[index + 1])->kind != OPERATION_WRITE);
}

/* Returns the scripts that keep the result of a statement which calls nextval(), or that ask for that
 * value later. */
static ActorSet find_id_readers(const Trace *trace)
{
    ActorSet nextval_actors = 0;
    ActorSet actors = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        bool calls_nextval = step->effects & EFFECT_USES_SEQUENCE;

        nextval_actors |= calls_nextval ? ACTOR_BIT(step->actor) : 0;
        if (nextval_actors & ACTOR_BIT(step->actor) && step->sql && !step->startup_settings &&
            ((calls_nextval && step->result_bit) || strcasestr(step->sql, "currval") ||
             strcasestr(step->sql, "lastval")))
            actors |= ACTOR_BIT(step->actor);
    }
    return actors;
}

/* Returns true if `read` does not see `write`, and may be on a branch that a sequence value has selected. */
static bool may_follow_branch_on_id(const Operation *read, const Operation *write, ActorSet id_readers)
{
    const Predicate *predicate = read->read.predicate;
    /* A routine, or a query with a WITH clause, can use an id that it has generated itself. */
    bool may_use_own_id =
        !(predicate->flags & READ_LOCKS_ROWS) &&
        (predicate->flags & READ_IS_NESTED ||
         (read->step->sql && g_ascii_strncasecmp(read->step->sql, "with", strlen("with")) == 0));

    return (id_readers & ACTOR_BIT(read->step->actor) ||
            (may_use_own_id && read->step->effects & EFFECT_USES_SEQUENCE)) &&
           write->write.committed.position > read->read.snapshot.position &&
           predicate_may_match(predicate, write->write.change, VERSION_NEW);
}

/* Returns true if `read` is that of an update which may compute, from an id, a value that replaces another
 * actor's. */
static bool may_overwrite_by_id(const Operation *read, const Operation *write, ActorSet id_readers)
{
    guint32 flags = read->read.predicate->flags;
    bool has_id = (id_readers & ACTOR_BIT(read->step->actor) && read->step->input_bits) ||
                  (flags & READ_IS_NESTED && read->step->effects & EFFECT_USES_SEQUENCE);

    return has_id && flags & READ_IS_WRITE_TARGET && read_overlaps_write(read, write);
}

static bool depends_on_write(const Trace *trace, guint index, const Operation *write, ValueDependence kind,
                             GHashTable *value_hashes, ActorSet id_readers)
{
    const Operation *operation = trace->operations->pdata[index];

    if (operation->kind != OPERATION_READ)
        return kind == DEPENDENCE_ANY && inspects_locked_row(trace, index, write);
    if (kind == DEPENDENCE_INVISIBLE_ID)
        return searches_for_invisible_id(operation, write, value_hashes);
    if (kind != DEPENDENCE_UNSEEN_VALUE && may_follow_branch_on_id(operation, write, id_readers))
        return true;
    return (kind != DEPENDENCE_BRANCH && misses_generated_value(operation, write, value_hashes)) ||
           (kind == DEPENDENCE_ANY && (is_visible_input(trace, index, write, value_hashes) ||
                                       may_overwrite_by_id(operation, write, id_readers)));
}

bool has_value_dependence(const Trace *trace, ValueDependence kind)
{
    g_autoptr(GHashTable) value_hashes = collect_value_hashes(trace);
    g_autoptr(GPtrArray) writes = g_ptr_array_new();
    ActorSet id_readers = find_id_readers(trace);
    gsize pair_count = 0;

    for (guint i = 0; g_hash_table_size(value_hashes) > 0 && i < trace->operations->len; i++) {
        Operation *operation = trace->operations->pdata[i];

        if (operation->kind == OPERATION_WRITE && write_is_committed(operation))
            g_ptr_array_add(writes, operation);
    }
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];
        bool is_read = operation->kind == OPERATION_READ;

        if (!is_read && (operation->kind != OPERATION_LOCK || operation->lock.target != TARGET_ROW))
            continue;
        pair_count += writes->len;
        if (pair_count > MAX_COMPARED_PAIRS && kind != DEPENDENCE_INVISIBLE_ID)
            return true;
        for (guint j = 0; j < writes->len; j++) {
            const Operation *write = writes->pdata[j];

            if (write->step->actor != operation->step->actor &&
                depends_on_write(trace, i, write, kind, value_hashes, id_readers))
                return true;
        }
    }
    return false;
}

/* DDL has no reads, but a TRUNCATE on a branch that an id has selected can remove another actor's row. */
static bool has_ddl_after_id(const Trace *trace)
{
    ActorSet id_readers = find_id_readers(trace);

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->effects & EFFECT_CHANGES_CATALOG &&
            (id_readers & ACTOR_BIT(step->actor) || step->effects & EFFECT_USES_SEQUENCE))
            return true;
    }
    return false;
}

bool value_order_may_select_rows(const Trace *trace)
{
    return has_ddl_after_id(trace) || has_value_dependence(trace, DEPENDENCE_ANY);
}

guint64 value_order_get_group(const GeneratedValue *value)
{
    return value->source == SOURCE_RANDOM ? 0 : (guint64)value->sequence + 1;
}

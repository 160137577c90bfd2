/* Makes a program's dependence on the order of rows and of times conditional on a use of that order. See
 * "Conditional accesses" in ../dpor/README.md. */
#include "base/hash.h"
#include "engine/scheduler/observation_private.h"

/* A `relation` of 0 stands for every column of every table. */
static guint64 get_column_condition(guint32 relation, int column_bit)
{
    return hash_mix(hash_mix(RULE_CLOCK, relation), relation ? column_bit : 0);
}

void observe_used_columns(Observation *observation, guint32 relation, guint64 columns)
{
    for (; columns && observation->has_programs; columns &= columns - 1)
        event_builder_count_condition(observation->builder,
                                      get_column_condition(relation, __builtin_ctzll(columns)), 1);
}

void observe_internal_time_use(Observation *observation, Origin origin, const Record *record)
{
    Access write = make_access(RULE_CLOCK, 0, ACCESS_WRITE);

    add_late_access(observation, origin, (LateAccess){.access = make_access(RULE_CLOCK, 0, ACCESS_READ)});
    if (!record->relation)
        return;
    add_late_access(observation, origin,
                    (LateAccess){.access = write, .condition = get_column_condition(0, 0)});
    add_late_access(
        observation, origin,
        (LateAccess){.access = write,
                     .condition = get_column_condition(record->relation, __builtin_ctzll(record->first))});
}

/* The condition leaves out the predicate's constants, which may differ in each run of a program. */
void observe_counted_scan(Observation *observation, ObservedBackend *backend, CountedScan scan)
{
    const Predicate *predicate = scan.access.predicate;

    scan.access.condition = hash_mix(
        hash_mix(hash_mix(RULE_HEAP_ORDER, backend->step->identity), predicate->relation), predicate->flags);
    scan.operation_index = observation->trace->operations->len;
    add_late_access(observation, scan.snapshot, scan.access);
    event_builder_count_condition(observation->builder, scan.access.condition, 1);
    g_array_append_val(backend->counted_scans, scan);
}

static Access make_version_access(guint64 row_object, AccessType type)
{
    return (Access){hash_mix(RULE_SNAPSHOT, row_object), type, .rule = RULE_SNAPSHOT};
}

/* Any update of a row that the query locks decides whether that row is rechecked or raises an error. */
static void add_locked_row_reads(Observation *observation, const Step *step, const CountedScan *scan)
{
    const GPtrArray *operations = observation->trace->operations;

    for (guint i = scan->operation_index; i < operations->len; i++) {
        const Operation *operation = operations->pdata[i];

        if (operation->step == step && operation->kind == OPERATION_LOCK &&
            operation->lock.target == TARGET_ROW && operation->relation == scan->access.predicate->relation)
            add_late_access(observation, scan->snapshot,
                            (LateAccess){.access = make_version_access(operation->object, ACCESS_READ)});
    }
}

void observe_unused_row_order(Observation *observation, ObservedBackend *backend, guint8 counter_number)
{
    if (backend->step->effects & EFFECT_OMITS_OPERATIONS)
        return;
    for (guint i = backend->counted_scans->len; i-- > 0;) {
        const CountedScan *scan = &g_array_index(backend->counted_scans, CountedScan, i);

        if (scan->counter_number != counter_number)
            continue;

        const Predicate *predicate =
            trace_adopt(observation->trace, predicate_copy_unordered(scan->access.predicate));

        add_late_access(observation, scan->snapshot,
                        (LateAccess){.predicate = predicate, .planned_step = scan->access.planned_step});
        if (predicate->flags & READ_LOCKS_ROWS)
            add_locked_row_reads(observation, backend->step, scan);
        event_builder_count_condition(observation->builder, scan->access.condition, -1);
        g_array_remove_index_fast(backend->counted_scans, i);
    }
}

/* A change of all columns affects every scan that the row matches. */
void observe_committed_version(Observation *observation, const ObservedBackend *backend,
                               const PendingWrite *write)
{
    if (observation->has_programs && write->change->changed_columns != G_MAXUINT64)
        add_access(observation, backend, make_version_access(write->object, ACCESS_PUBLISH));
}

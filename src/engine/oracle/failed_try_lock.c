#include "engine/oracle/failed_try_lock.h"

/* Returns true if another actor than `actor` has changed the catalog or the state of a sequence. */
static bool has_untraced_write(const Trace *trace, int actor)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor != actor && (step->effects & EFFECT_USES_SEQUENCE_STATE ||
                                     (step->is_committed && step->effects & EFFECT_CHANGES_CATALOG)))
            return true;
    }
    return false;
}

/* Returns true if a script's step stores a result, attempts a write or may call a routine. */
static bool may_branch(const Step *step)
{
    if (step->startup_settings || step->kind != STEP_STATEMENT || step->is_auxiliary || !step->sql)
        return false;
    return step->result_bit || step->row_count_bit || step_may_write(step) ||
           g_ascii_strncasecmp(step->sql, "do", strlen("do")) == 0 ||
           (strchr(step->sql, '(') && !(step->effects & EFFECT_READS) &&
            !strcasestr(step->sql, "pg_advisory_unlock") && !strcasestr(step->sql, "pg_sleep"));
}

/* Returns true if the actor may branch on a query after the failed attempt at `index`. */
static bool may_branch_after(const Trace *trace, const GPtrArray *operations, guint index)
{
    const Step *lock_step = ((const Operation *)operations->pdata[index])->step;

    for (guint i = index; i < operations->len && !lock_step->startup_settings; i++) {
        const Operation *read = operations->pdata[i];

        if (read->kind == OPERATION_READ && read->read.predicate->flags & READ_IS_NESTED)
            return true;
    }
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == lock_step->actor && step->first_move > lock_step->first_move && may_branch(step))
            return true;
    }
    return false;
}

bool try_lock_ends_work(const Trace *trace, const GPtrArray *operations, guint start)
{
    g_autoptr(GHashTable) unacquired_objects = g_hash_table_new(nullptr, nullptr);
    guint last_failure_index = 0;
    int actor = 0;

    for (guint i = start; i < operations->len; i++) {
        const Operation *operation = operations->pdata[i];

        if (operation->kind == OPERATION_LOCK && operation->lock.result == RESULT_NOT_AVAILABLE) {
            g_hash_table_add(unacquired_objects, GSIZE_TO_POINTER(operation->object));
            last_failure_index = i;
            actor = operation->step->actor;
        } else if (operation->kind == OPERATION_LOCK && operation->lock.result == RESULT_GRANTED) {
            g_hash_table_remove(unacquired_objects, GSIZE_TO_POINTER(operation->object));
        }
    }
    return g_hash_table_size(unacquired_objects) > 0 &&
           !(has_untraced_write(trace, actor) && may_branch_after(trace, operations, last_failure_index));
}

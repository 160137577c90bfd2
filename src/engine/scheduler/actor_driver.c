#include "engine/scheduler/actor_driver.h"

#include "base/hash.h"
#include "sql/lexer.h"

Control driver_read_control(const char *sql)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);

    return control_read(tokens);
}

char *driver_build_failing_sql(const Step *step)
{
    if (!*step->injected_sqlstate)
        return g_strdup("SELECT");
    return g_strdup_printf("DO $$BEGIN RAISE '%s' USING ERRCODE = '%s'; END$$",
                           step->fault ? OBSERVER_FAULT_MESSAGE : "failed as in the order under test",
                           step->injected_sqlstate);
}

bool driver_resolve_fault(Step *step, TransactionBlock block_after)
{
    if (step->fault == FAULT_LOST_COMMIT &&
        (step_has_failed(step) || (!step_is_commit(step) && block_after != BLOCK_NONE)))
        step->fault = FAULT_NONE;
    return step->fault == FAULT_LOST_COMMIT || step->fault == FAULT_DISCONNECT;
}

char *driver_apply_isolation(const Sandbox *sandbox, const char *sql)
{
    return sandbox->options.isolation ? isolation_replace(sql, sandbox->options.isolation) : g_strdup(sql);
}

StepId driver_get_statement_id(int actor, const Request *request)
{
    return hash_mix(hash_mix(request->identity, request->kind), actor);
}

Step *driver_add_step(Trace *trace, GHashTable *occurrences, int actor, const Request *request)
{
    Step *step = g_new(Step, 1);
    StepId statement_id = driver_get_statement_id(actor, request);
    guint occurrence = GPOINTER_TO_UINT(g_hash_table_lookup(occurrences, HASH_KEY(statement_id)));

    g_hash_table_insert(occurrences, HASH_KEY(statement_id), GUINT_TO_POINTER(occurrence + 1));
    *step = (Step){.actor = actor,
                   .pid = request->connection->pid,
                   .kind = request->kind,
                   .sql = g_strdup(request->sql),
                   .location = request->location,
                   .stack = request->stack,
                   .name = request->name,
                   .statement_id = statement_id,
                   .id = hash_mix(statement_id, occurrence),
                   .identity = request->identity,
                   .occurrence = occurrence,
                   .control = request->control,
                   .bypasses_scheduler = request->bypasses_scheduler,
                   .is_auxiliary = request->is_auxiliary,
                   .last_move = G_MAXINT,
                   .transaction_end_move = G_MAXINT};
    g_ptr_array_add(trace->steps, step);
    return step;
}

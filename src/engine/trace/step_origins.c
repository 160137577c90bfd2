#include "engine/trace/step_origins.h"

#include "base/hash.h"

static guint64 hash_frame(guint64 hash, const SourceFrame *frame)
{
    return hash_mix(hash_mix(hash, GPOINTER_TO_SIZE(frame->file)), frame->line);
}

/* Returns the hashes of the stack prefixes that belong to a wrapper, such as the application's own query():
 * its first statement differs from one caller to another. */
static GHashTable *find_wrappers(const Trace *trace)
{
    GHashTable *wrappers = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) calls = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) first_statements = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        guint64 prefix = 0;

        if (!step->stack || step->kind != STEP_STATEMENT || step->is_auxiliary ||
            step->control.kind != CONTROL_NONE)
            continue;
        for (int depth = 0; depth + 1 < step->stack->frame_count; depth++) {
            prefix = hash_frame(prefix, &step->stack->frames[depth]);

            /* A statement_id is specific to its actor. */
            guint64 key = hash_mix(prefix, step->actor);
            gpointer first_statement = g_hash_table_lookup(first_statements, HASH_KEY(key));

            if (!g_hash_table_add(calls, HASH_KEY(hash_frame(key, &step->stack->frames[depth + 1]))))
                continue;
            if (!first_statement)
                g_hash_table_insert(first_statements, HASH_KEY(key), HASH_KEY(step->statement_id));
            else if (first_statement != HASH_KEY(step->statement_id))
                g_hash_table_add(wrappers, HASH_KEY(prefix));
        }
    }
    return wrappers;
}

static void select_frames(Trace *trace)
{
    g_autoptr(GHashTable) wrappers = find_wrappers(trace);

    for (guint i = 0; i < trace->steps->len; i++) {
        Step *step = trace->steps->pdata[i];
        guint64 prefix = 0;

        for (int depth = 0; step->stack && depth < step->stack->frame_count; depth++) {
            step->frame = &step->stack->frames[depth];
            step->location = (SourceLocation){step->frame->file, step->frame->line};
            prefix = hash_frame(prefix, step->frame);
            if (!g_hash_table_contains(wrappers, HASH_KEY(prefix)))
                break;
        }
    }
}

static bool has_overlapping_connections(const Trace *trace, int actor)
{
    const Step *previous = nullptr;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        const LockWait *wait = step_find_last_wait(step, G_MAXINT);

        if (step->actor != actor || step->is_auxiliary)
            continue;
        if ((wait && wait->blockers & ACTOR_BIT(actor)) ||
            (previous && previous->pid != step->pid && previous->block_after >= BLOCK_OPEN))
            return true;
        previous = step;
    }
    return false;
}

static void number_connections(Trace *trace, int actor)
{
    g_autoptr(GHashTable) numbers = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->steps->len; i++) {
        Step *step = trace->steps->pdata[i];
        gpointer pid = GINT_TO_POINTER(step->pid);

        if (step->actor != actor || step->kind == STEP_START)
            continue;
        if (!step->is_auxiliary && !g_hash_table_contains(numbers, pid))
            g_hash_table_insert(numbers, pid, GUINT_TO_POINTER(g_hash_table_size(numbers) + 1));
        step->connection_number = GPOINTER_TO_INT(g_hash_table_lookup(numbers, pid));
    }
}

void trace_assign_frames_and_connection_numbers(Trace *trace)
{
    select_frames(trace);
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        if (has_overlapping_connections(trace, actor))
            number_connections(trace, actor);
    }
}

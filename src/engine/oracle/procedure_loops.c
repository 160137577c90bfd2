#include "engine/oracle/procedure_loops.h"

#include "base/hash.h"
#include "engine/oracle/loop_context.h"

/* The iterations of a step that have been examined. The loop's head is the step's first query with a read. */
typedef struct {
    guint64 head_query; /* Operation.read.procedure_query */
    int iteration_count;
    int commits_per_iteration;
    int head_commit_count;     /* the step's commits before the latest head */
    int read_commit_count;     /* likewise for the latest read */
    bool has_claim;            /* the head locks or writes the rows that it reads */
    GHashTable *write_queries; /* those of the first transactions, before the second head */
} ProcedureLoop;

/* `commit_count` is the number of the step's commits before `read`. Returns false if the head does not begin
 * a transaction at a constant interval. */
static bool add_read(ProcedureLoop *loop, const Operation *read, int commit_count)
{
    bool is_first_in_transaction = commit_count > loop->read_commit_count;

    loop->read_commit_count = commit_count;
    if (loop->iteration_count == 0) {
        loop->head_query = read->read.procedure_query;
        loop->iteration_count = 1;
        if (commit_count > 0 || !loop->head_query)
            return false;
    }
    if (read->read.procedure_query != loop->head_query)
        return true;
    loop->has_claim |= (read->read.predicate->flags & (READ_LOCKS_ROWS | READ_IS_WRITE_TARGET)) != 0;
    if (commit_count == loop->head_commit_count)
        return true;
    if (loop->iteration_count == 1)
        loop->commits_per_iteration = commit_count;
    loop->head_commit_count = commit_count;
    return is_first_in_transaction && commit_count == loop->iteration_count++ * loop->commits_per_iteration;
}

/* Returns false if `operation` is not part of a repetition of the first iteration. */
static bool add_operation(ProcedureLoop *loop, const Operation *operation, int commit_count)
{
    switch (operation->kind) {
    case OPERATION_READ:
        return add_read(loop, operation, commit_count);
    case OPERATION_WRITE:
        return loop->iteration_count > 0;
    case OPERATION_WRITE_QUERY:
        return !g_hash_table_add(loop->write_queries, HASH_KEY(operation->write_query.nested_text_hash)) ||
               loop->iteration_count <= 1;
    default:
        return true;
    }
}

/* Returns a head without a key unless the iterations of `step` are known to be independent: each begins by
 * claiming rows with the same query, in the same state of the routine and the session, and has only write
 * queries of the first. Otherwise sets *iteration_count. */
static LoopHead find_loop(const Trace *trace, const Step *step, int *iteration_count)
{
    const GArray *commits = step->procedure_commits;
    g_autoptr(GHashTable) write_queries = g_hash_table_new(nullptr, nullptr);
    ProcedureLoop loop = {.write_queries = write_queries};
    int commit_count = 0;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step != step)
            continue;
        while (commit_count < (int)commits->len &&
               g_array_index(commits, Moment, commit_count).position < operation->moment.position)
            commit_count++;
        if (!add_operation(&loop, operation, commit_count))
            return (LoopHead){};
    }
    /* An operation after the last iteration's commits belongs to no iteration. */
    if (loop.iteration_count < 2 || !loop.has_claim ||
        commit_count >= loop.iteration_count * loop.commits_per_iteration)
        return (LoopHead){};

    LoopHead head = loop_head_from_sql(step->sql);

    head.procedure_step_id = step->id;
    head.first_commit_count = head.commits_per_iteration = loop.commits_per_iteration;
    *iteration_count = loop.iteration_count;
    return loop_context_joins_iterations(trace, head, step, step) ? (LoopHead){} : head;
}

/* Appends the actor's further iterations to its first, up to `max_count` in all. */
static void add_loop(Iterations *iterations, const Trace *trace, int actor, int max_count)
{
    constexpr guint16 UNTRACED_EFFECTS =
        EFFECT_OMITS_OPERATIONS | EFFECT_CHANGES_CATALOG | EFFECT_USES_SEQUENCE_STATE;

    for (guint i = 0; i < trace->steps->len && !iterations->heads[actor].key; i++) {
        const Step *step = trace->steps->pdata[i];
        int iteration_count = 0;

        if (step->actor != actor || !step->procedure_commits || step->effects & UNTRACED_EFFECTS ||
            (int)step->procedure_commits->len != step->commit_count)
            continue;

        LoopHead head = iterations->heads[actor] = find_loop(trace, step, &iteration_count);

        for (int j = 0; head.key && j < iteration_count - 1 && iterations->count < max_count; j++) {
            int commit_index = head.first_commit_count + j * head.commits_per_iteration - 1;

            iterations->end_moves[iterations->count - 1] =
                1 + g_array_index(step->procedure_commits, Moment, commit_index).move;
            iterations_append(iterations, actor, step->first_move + 1);
        }
    }
}

Iterations procedure_loops_split(const Trace *trace, const Iterations *iterations, ActorSet unsplit_actors)
{
    Iterations result = *iterations;
    int actor_count = iterations->actors[iterations->count - 1] + 1;

    result.count = 0;
    for (int i = 0; i < iterations->count; i++) {
        int actor = iterations->actors[i];
        int max_count = result.count + MAX_ITERATIONS / actor_count;

        iterations_append(&result, actor, iterations->first_moves[i]);
        if (!iterations->heads[actor].key && !(unsplit_actors & ACTOR_BIT(actor)))
            add_loop(&result, trace, actor, max_count);
    }
    return result;
}

#include "engine/oracle/fault_references.h"

#include "base/hash.h"

static GArray *exclusion_sets_new(void)
{
    GArray *exclusion_sets = g_array_new(FALSE, FALSE, sizeof(ExclusionSet));

    g_array_set_clear_func(exclusion_sets, (GDestroyNotify)exclusions_clear);
    return exclusion_sets;
}

/* Appends a copy of `base` that also excludes `excluded_actors` and injects `failures`, which may be nullptr.
 */
static void append_extension(GArray *exclusion_sets, const ExclusionSet *base, ActorSet excluded_actors,
                             const GArray *failures)
{
    const GArray *const lists[] = {base->injected_failures, failures};
    ExclusionSet exclusions = *base;

    exclusions.excluded_actors |= excluded_actors;
    exclusions.injected_failures = g_array_new(FALSE, FALSE, sizeof(InjectedFailure));
    for (gsize i = 0; i < G_N_ELEMENTS(lists); i++) {
        if (lists[i])
            g_array_append_vals(exclusions.injected_failures, lists[i]->data, lists[i]->len);
    }
    if (exclusions.injected_failures->len == 0)
        exclusions_clear(&exclusions);
    g_array_append_val(exclusion_sets, exclusions);
}

/* Returns the failures of `exclusions` that no fault can have caused: those from before the actor's first
 * fault, and later serialization failures and deadlocks. The caller owns the array. */
static GArray *list_independent_failures(const Trace *trace, const ExclusionSet *exclusions)
{
    g_autoptr(GHashTable) faulted_transactions = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) later_transactions = g_hash_table_new(nullptr, nullptr);
    GArray *failures = g_array_new(FALSE, FALSE, sizeof(InjectedFailure));
    ActorSet faulted_actors = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        faulted_actors |= step->fault ? ACTOR_BIT(step->actor) : 0;
        if (faulted_actors & ACTOR_BIT(step->actor))
            g_hash_table_add(step->fault ? faulted_transactions : later_transactions,
                             HASH_KEY(step->first_in_transaction->id));
    }
    for (guint i = 0; exclusions->injected_failures && i < exclusions->injected_failures->len; i++) {
        const InjectedFailure *failure = &g_array_index(exclusions->injected_failures, InjectedFailure, i);
        gpointer key = HASH_KEY(failure->transaction_id);

        if (!g_hash_table_contains(faulted_transactions, key) &&
            (!g_hash_table_contains(later_transactions, key) || g_str_has_prefix(failure->sqlstate, "40")))
            g_array_append_vals(failures, failure, 1);
    }
    return failures;
}

/* An actor's loop, as a run without faults shows it. */
typedef struct {
    LoopHead head;
    GPtrArray *head_steps;      /* the first statement on shared data of each iteration: its head */
    bool has_atomic_iterations; /* no iteration writes outside the transaction of its head */
} Loop;

/* Returns true if `step` is the first statement of `actor` on shared data in its transaction. */
static bool is_first_shared_statement(GHashTable *seen_transactions, const Step *step, int actor)
{
    return step->actor == actor && step->kind == STEP_STATEMENT && !step->is_auxiliary &&
           !step_is_session_local(step) &&
           g_hash_table_add(seen_transactions, (gpointer)step->first_in_transaction);
}

static Loop read_loop(const Trace *trace, int actor, LoopHead head)
{
    g_autoptr(GHashTable) transactions = g_hash_table_new(nullptr, nullptr);
    Loop loop = {head, g_ptr_array_new(), true};
    const Step *head_step = nullptr;

    for (guint i = 0; head.key && i < trace->steps->len; i++) {
        Step *step = trace->steps->pdata[i];

        if (is_first_shared_statement(transactions, step, actor) && step->is_committed &&
            loop_head_matches(head, step->sql)) {
            g_ptr_array_add(loop.head_steps, step);
            head_step = step;
        }
        if (head_step && step->actor == actor && step_may_write(step))
            loop.has_atomic_iterations &= step->first_in_transaction == head_step->first_in_transaction;
    }
    return loop;
}

/* A run with a fault may end before the loop repeats, so the loop is read from a serial run that the actor
 * begins. After an error, `head_steps` is nullptr. */
static Loop find_loop(SerialRunCache *cache, int actor, int actor_count, GError **error)
{
    SerialOrder order = {.count = actor_count};

    for (int i = 0; i < actor_count; i++)
        order.actors[i] = (actor + i) % actor_count;

    const SerialRun *run = serial_runs_get(cache, &order, &(SerialConditions){}, error);

    return run ? read_loop(run->trace, actor, iterations_find(run->trace, actor_count, 0).heads[actor])
               : (Loop){};
}

/* Returns the failures that roll back, without an error, each transaction of `actor` that a fault aborted. */
static GArray *list_skipped_iterations(const Trace *trace, int actor, const Loop *loop)
{
    g_autoptr(GHashTable) transactions = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) head_transactions = g_hash_table_new(nullptr, nullptr);
    GArray *failures = g_array_new(FALSE, FALSE, sizeof(InjectedFailure));

    for (guint i = 0; loop->has_atomic_iterations && i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        const Step *first = step->first_in_transaction;

        if (is_first_shared_statement(transactions, step, actor) && loop_head_matches(loop->head, step->sql))
            g_hash_table_add(head_transactions, (gpointer)first);
        if (step->actor == actor && step->fault && !step->is_committed &&
            (!g_hash_table_contains(transactions, first) || g_hash_table_contains(head_transactions, first)))
            g_array_append_vals(failures, &(InjectedFailure){.transaction_id = first->id}, 1);
    }
    return failures;
}

/* Appends the extensions of `base` in which the actor completes only some iterations of its loop: it skips
 * those that a fault aborted, or stops after as many as it committed in `trace`, or both. */
static void append_partial_loops(GArray *exclusion_sets, const ExclusionSet *base, const Trace *trace,
                                 int actor, const Loop *loop)
{
    g_autoptr(GPtrArray) committed_heads = read_loop(trace, actor, loop->head).head_steps;
    g_autoptr(GArray) skips = list_skipped_iterations(trace, actor, loop);

    if (loop->head.key && skips->len > 0)
        append_extension(exclusion_sets, base, 0, skips);
    for (guint skip_count = 0; skip_count < MAX(skips->len, 1); skip_count++) {
        guint index = committed_heads->len + skip_count;

        if (index >= loop->head_steps->len)
            break;

        g_autoptr(GArray) failures = g_array_set_size(g_array_copy(skips), skip_count);
        InjectedFailure halt = {.halting_step_id = ((const Step *)loop->head_steps->pdata[index])->id};

        append_extension(exclusion_sets, base, 0, g_array_append_val(failures, halt));
    }
}

bool fault_references_merge_retries(SerialRunCache *cache, const Trace *trace, int actor_count,
                                    Iterations *iterations, GError **error)
{
    Iterations original = *iterations;

    for (int actor = -1; (actor = g_bit_nth_lsf(trace->faulted_actors, actor)) >= 0;) {
        Loop loop = find_loop(cache, actor, actor_count, error);

        if (!loop.head_steps)
            return false;
        if (!loop.head.key)
            iterations->heads[actor] = (LoopHead){};
        g_ptr_array_unref(loop.head_steps);
    }
    iterations->count = 0;
    for (int i = 0; i < original.count; i++) {
        int actor = original.actors[i];

        if (i == 0 || original.actors[i - 1] != actor || iterations->heads[actor].key) {
            iterations->actors[iterations->count] = actor;
            iterations->first_moves[iterations->count++] = original.first_moves[i];
        }
    }
    return true;
}

GArray *fault_references_list(SerialRunCache *cache, const Trace *trace, int actor_count,
                              const ExclusionSet *exclusions, GError **error)
{
    g_autoptr(GArray) exclusion_sets = exclusion_sets_new();
    g_autoptr(GArray) failures = list_independent_failures(trace, exclusions);
    ExclusionSet common = *exclusions;

    common.excluded_actors &= ~trace->faulted_actors;
    common.injected_failures = failures;
    append_extension(exclusion_sets, &common, 0, nullptr);
    for (int actor = -1; (actor = g_bit_nth_lsf(trace->faulted_actors, actor)) >= 0;) {
        g_autoptr(GArray) bases = g_steal_pointer(&exclusion_sets);
        Loop loop = find_loop(cache, actor, actor_count, error);
        ActorSet likeliest_exclusion = trace->writing_actors & ACTOR_BIT(actor) ? 0 : ACTOR_BIT(actor);

        if (!loop.head_steps)
            return nullptr;
        exclusion_sets = exclusion_sets_new();
        for (guint i = 0; i < bases->len; i++) {
            const ExclusionSet *base = &g_array_index(bases, ExclusionSet, i);

            append_extension(exclusion_sets, base, likeliest_exclusion, nullptr);
            append_partial_loops(exclusion_sets, base, trace, actor, &loop);
            append_extension(exclusion_sets, base, likeliest_exclusion ^ ACTOR_BIT(actor), nullptr);
        }
        g_ptr_array_unref(loop.head_steps);
    }
    return g_steal_pointer(&exclusion_sets);
}

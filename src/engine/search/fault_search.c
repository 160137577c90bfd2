#include "engine/search/fault_search.h"

#include "base/hash.h"
#include "base/text.h"
#include "engine/search/search_state.h"

struct FaultSearch {
    const Search *search;
    GArray *planned_sets; /* FaultSet, smallest first, from the empty set */
    GHashTable *set_hashes;
};

/* What a script's steps can do to the other actors. */
typedef struct {
    GHashTable *effective_transactions; /* the first step of each transaction that has an effective step */
    int last_effective_numbers[MAX_ACTORS];
    bool has_table_locks;
} ScriptEffects;

/* A step is effective if it can affect other actors. A plain read can only if one of them takes a strong lock
 * on a table. */
static bool is_effective(const ScriptEffects *effects, const Step *step)
{
    constexpr unsigned SHARED_EFFECTS = EFFECT_LOCKS | EFFECT_USES_SEQUENCE | EFFECT_IS_OPAQUE;

    return step_may_write(step) || step->effects & SHARED_EFFECTS ||
           (effects->has_table_locks && step->effects & EFFECT_READS);
}

static ScriptEffects find_script_effects(const Trace *trace)
{
    ScriptEffects effects = {g_hash_table_new(nullptr, nullptr),
                             .has_table_locks = memcmp(&trace->required_tracking.relations, &(RelationSet){},
                                                       sizeof(RelationSet))};

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (is_effective(&effects, step)) {
            g_hash_table_add(effects.effective_transactions, (gpointer)step->first_in_transaction);
            effects.last_effective_numbers[step->actor] = step->number;
        }
    }
    return effects;
}

/* A script ends when its connection drops, so a drop matters only if it prevents an effect. A disconnect
 * before any other step has the outcome of one before the next effective step. */
static bool can_affect_script(const ScriptEffects *effects, const Step *step, FaultKind kind)
{
    if (kind == FAULT_LOST_COMMIT)
        return step->number < effects->last_effective_numbers[step->actor];
    return kind == FAULT_ROLLBACK || is_effective(effects, step) ||
           (step_is_commit(step) &&
            g_hash_table_contains(effects->effective_transactions, step->first_in_transaction));
}

static bool has_commit_to_lose(const Step *step)
{
    return step->is_completed && !step_has_failed(step) &&
           (step_is_commit(step) || (step->block_after == BLOCK_NONE && step_may_write(step)));
}

/* A set with an earlier fault of the same actor is planned from the runs that have that fault. */
static bool follows_own_faults(const FaultSet *set, const Step *step)
{
    for (int i = 0; i < set->count; i++) {
        if (set->faults[i].actor == step->actor && set->faults[i].step_number >= step->number)
            return false;
    }
    return true;
}

static void plan_set(FaultSearch *fault_search, FaultSet set, Fault fault)
{
    fault_set_add(&set, fault);
    if (g_hash_table_add(fault_search->set_hashes, HASH_KEY(hash_bytes(0, (const char *)&set, sizeof set))))
        g_array_append_val(fault_search->planned_sets, set);
}

/* A concurrent index build commits inside its statement too, and is opaque. */
static void plan_rollbacks_inside(FaultSearch *fault_search, const FaultSet *set, const Step *step)
{
    for (int i = 1; i <= step->commit_count && step_may_write(step) && !(step->effects & EFFECT_IS_OPAQUE);
         i++)
        plan_set(fault_search, *set, (Fault){FAULT_ROLLBACK, step->actor, step->number, i});
}

void fault_search_plan_sets(FaultSearch *fault_search, const Trace *trace)
{
    const Scenario *scenario = fault_search->search->verdict.scenario;

    if (!scenario->fault_kinds || trace->faults.count >= scenario->max_faults)
        return;

    ScriptEffects effects = find_script_effects(trace);

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        bool is_program = ((const ScenarioActor *)scenario->actors->pdata[step->actor])->command != nullptr;

        for (FaultKind kind = FAULT_ROLLBACK; kind < FAULT_KIND_COUNT; kind++) {
            if (!(step->possible_faults & FAULT_BIT(kind)) || !follows_own_faults(&trace->faults, step))
                continue;
            if (kind == FAULT_ROLLBACK && !step_is_commit(step))
                plan_rollbacks_inside(fault_search, &trace->faults, step);
            else if ((kind != FAULT_LOST_COMMIT || has_commit_to_lose(step)) &&
                     (is_program || can_affect_script(&effects, step, kind)))
                plan_set(fault_search, trace->faults,
                         (Fault){kind, step->actor, step->number, .commit_number = 0});
        }
    }
    g_hash_table_unref(effects.effective_transactions);
}

static bool check_with_faults(Search *search, const TraceChecker *checker, GError **error)
{
    g_autoptr(GArray) no_moves = g_array_new(FALSE, FALSE, sizeof(Move));
    bool had_pruned_deadlocks = search->has_pruned_deadlocks;
    bool is_checked =
        checker->permutation < 0
            ? search_explore(search, checker, error)
            : search_replay(search, checker,
                            &(Schedule){no_moves, checker->permutation, .faults = search->faults}, error);

    search->has_pruned_deadlocks |= had_pruned_deadlocks;
    if (!is_checked && search->faults.count > 0) {
        g_autofree char *faults = fault_set_format(&search->faults, search->verdict.scenario);

        g_prefix_error(error, "with the fault%s %s: ", text_get_plural_suffix(search->faults.count), faults);
    }
    return is_checked;
}

bool fault_search_run(Search *search, const TraceChecker *checker, GError **error)
{
    g_autoptr(GArray) planned_sets = g_array_new(FALSE, FALSE, sizeof(FaultSet));
    g_autoptr(GHashTable) set_hashes = g_hash_table_new(nullptr, nullptr);
    FaultSearch fault_search = {search, planned_sets, set_hashes};
    bool is_checked = true;

    g_array_append_vals(planned_sets, &(FaultSet){}, 1);
    search->fault_search = &fault_search;
    for (guint i = 0; is_checked && i < planned_sets->len; i++) {
        search->faults = g_array_index(planned_sets, FaultSet, i);
        is_checked = check_with_faults(search, checker, error);
        search->fault_set_count += is_checked && i > 0;
    }
    search->fault_search = nullptr;
    search->faults = (FaultSet){};
    return is_checked;
}

const GArray *fault_search_get_sets(const FaultSearch *fault_search)
{
    return fault_search->planned_sets;
}

char *fault_search_describe_scope(const Search *search)
{
    const Scenario *scenario = search->verdict.scenario;
    g_autoptr(GString) kinds = g_string_new(nullptr);

    for (FaultKind kind = FAULT_ROLLBACK; kind < FAULT_KIND_COUNT; kind++) {
        if (scenario->fault_kinds & FAULT_BIT(kind))
            g_string_append_printf(kinds, "%s%s", kinds->len > 0 ? ", " : "", fault_kind_get_name(kind));
    }
    return g_strdup_printf("a run had at most %d fault%s (%s); %d %s searched", scenario->max_faults,
                           text_get_plural_suffix(scenario->max_faults), kinds->str, search->fault_set_count,
                           search->fault_set_count == 1 ? "position was"
                           : scenario->max_faults == 1  ? "positions were"
                                                        : "combinations of positions were");
}

#include "engine/oracle/fault_causes.h"

#include "base/hash.h"
#include "base/template.h"
#include "base/text.h"

constexpr int MAX_SQL_COLUMNS = 60;

/* From the most to the least specific. */
typedef enum : guint8 {
    FAULT_CAUSE_DUPLICATE_COMMIT,
    FAULT_CAUSE_PARTIAL_COMMIT,
    FAULT_CAUSE_ABANDONED_WORK,
    FAULT_CAUSE_RETRY_STATE,
    FAULT_CAUSE_COUNT,
} FaultCause;

/* Each is also the name of a file in data/advice. */
static const char *const cause_names[] = {"duplicate_commit", "partial_commit", "abandoned_work",
                                          "retry_state"};

/* What one fault did to its actor's writes. */
typedef struct {
    FaultCause cause;
    const Step *fault;
    const Step *committed_write; /* for a duplicate, the repetition; nullptr if the actor committed none */
    const Step *lost_write;      /* the fault aborted it, and the actor did not repeat it; or nullptr */
} FaultEffect;

static bool is_committed_write(const Step *step)
{
    return (step->commit_count > 0 || (step->is_committed && !step_has_failed(step))) &&
           step->effects & (EFFECT_WRITES | EFFECT_CHANGES_CATALOG | EFFECT_NOTIFIES);
}

/* A retry of a lost commit may generate other values. Any other repetition must have the same text. */
static gpointer get_write_key(const Step *step, const Step *fault)
{
    return HASH_KEY(fault->fault == FAULT_LOST_COMMIT ? step->statement_id : hash_text(0, step->sql));
}

static FaultEffect find_effect(const Trace *trace, guint fault_index)
{
    const Step *fault = trace->steps->pdata[fault_index];
    g_autoptr(GHashTable) earlier_writes = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) later_statements = g_hash_table_new(nullptr, nullptr);
    FaultEffect effect = {.fault = fault};
    bool has_later_write = false;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == fault->actor && i > fault_index && step->is_committed)
            g_hash_table_add(later_statements, HASH_KEY(step->statement_id));
        if (step->actor != fault->actor || !is_committed_write(step))
            continue;
        if (i <= fault_index)
            g_hash_table_add(earlier_writes, get_write_key(step, fault));
        else if (g_hash_table_contains(earlier_writes, get_write_key(step, fault)))
            return (FaultEffect){FAULT_CAUSE_DUPLICATE_COMMIT, fault, .committed_write = step};
        has_later_write |= i > fault_index;
        effect.committed_write = step;
    }
    for (guint i = 0; i <= fault_index && !effect.lost_write; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->first_in_transaction == fault->first_in_transaction && !step->is_committed &&
            step->commit_count == 0 && step_may_write(step) &&
            !g_hash_table_contains(later_statements, HASH_KEY(step->statement_id)))
            effect.lost_write = step;
    }
    if (!effect.committed_write)
        effect.cause = FAULT_CAUSE_ABANDONED_WORK;
    else if (effect.lost_write || !has_later_write || fault->fault == FAULT_LOST_COMMIT)
        effect.cause = FAULT_CAUSE_PARTIAL_COMMIT;
    else
        effect.cause = FAULT_CAUSE_RETRY_STATE;
    return effect;
}

/* The trace must have a fault. */
static FaultEffect find_most_specific_effect(const Trace *trace)
{
    FaultEffect best = {.cause = FAULT_CAUSE_COUNT};

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        FaultEffect effect = step->fault && step->is_completed ? find_effect(trace, i) : best;

        best = effect.cause < best.cause ? effect : best;
    }
    g_assert(best.fault);
    return best;
}

static bool has_interleaved_actors(const Trace *trace)
{
    ActorSet seen_actors = 0;

    for (guint i = 0; i < trace->moves->len; i++) {
        int actor = g_array_index(trace->moves, Move, i).actor;

        if (seen_actors & ACTOR_BIT(actor) && g_array_index(trace->moves, Move, i - 1).actor != actor)
            return true;
        seen_actors |= ACTOR_BIT(actor);
    }
    return false;
}

const char *fault_find_cause(const Trace *trace, const Race *race)
{
    if (!trace->faulted_actors)
        return race->cause;

    FaultCause cause = find_most_specific_effect(trace).cause;
    bool is_race = race->read && race->write && has_interleaved_actors(trace);

    return is_race && cause > FAULT_CAUSE_PARTIAL_COMMIT ? race->cause : cause_names[cause];
}

static char *format_sql(const Step *step)
{
    return step ? text_to_single_line(step->sql, MAX_SQL_COLUMNS) : nullptr;
}

static void append_faults_to_title(Finding *finding, const Scenario *scenario)
{
    static const char *const descriptions[] = {[FAULT_ROLLBACK] = "a rollback",
                                               [FAULT_DISCONNECT] = "a disconnect",
                                               [FAULT_LOST_COMMIT] = "a lost commit"};
    const FaultSet *faults = &finding->trace->faults;
    GString *title = g_string_new(finding->title);

    for (int i = 0; i < faults->count; i++)
        g_string_append_printf(title, "%s %s of %s", i == 0 ? ", after" : " and",
                               descriptions[faults->faults[i].kind],
                               scenario_get_actor_name(scenario, faults->faults[i].actor));
    g_free(finding->title);
    finding->title = g_string_free(title, FALSE);
}

void fault_explain_finding(Finding *finding, const Scenario *scenario)
{
    if (!finding->trace->faulted_actors)
        return;
    append_faults_to_title(finding, scenario);

    FaultEffect effect = find_most_specific_effect(finding->trace);

    if (!g_str_equal(finding->cause, cause_names[effect.cause]))
        return;

    g_autofree char *committed_sql = format_sql(effect.committed_write);
    g_autofree char *lost_sql = format_sql(effect.lost_write);
    bool has_failed_try_lock = false;

    for (guint i = 0; i < finding->trace->steps->len; i++)
        has_failed_try_lock |=
            ((const Step *)finding->trace->steps->pdata[i])->effects & EFFECT_FAILS_TRY_LOCK;
    advice_clear(&finding->advice);
    /* clang-format off */
    finding->advice = advice_fill(finding->cause, TEMPLATE_VALUES(
        "actor", scenario_get_actor_name(scenario, effect.fault->actor),
        "rollback", template_format_flag(effect.fault->fault == FAULT_ROLLBACK),
        "disconnect", template_format_flag(effect.fault->fault == FAULT_DISCONNECT),
        "lost_commit", template_format_flag(effect.fault->fault == FAULT_LOST_COMMIT),
        "inside", effect.committed_write == effect.fault && !step_is_commit(effect.fault) ? "yes" : nullptr,
        "committed", committed_sql,
        "lost", lost_sql,
        "missed_lock", template_format_flag(has_failed_try_lock)));
    /* clang-format on */
}

#include "engine/oracle/explain.h"

#include "base/template.h"
#include "engine/oracle/deadlock.h"
#include "engine/oracle/evidence.h"
#include "engine/oracle/fault_causes.h"
#include "engine/oracle/migration_explain.h"
#include "engine/oracle/race.h"
#include "engine/oracle/race_cause.h"
#include "sql/lexer.h"
#include "sql/quote.h"

static const Step *get_step(const Operation *operation)
{
    return operation ? operation->step : nullptr;
}

/* Returns text such as " (line 9)", or nullptr if `step` is nullptr or has no location. */
static char *format_location_suffix(const Step *step, const Scenario *scenario)
{
    if (!step || !step->location.file || step->location.line == 0)
        return nullptr;
    if (g_strcmp0(step->location.file, scenario->path) == 0)
        return g_strdup_printf(" (line %d)", step->location.line);
    return g_strdup_printf(" (%s:%d)", step->location.file, step->location.line);
}

/* Like format_location_suffix(), and names the trigger, function or foreign key that performs `operation`,
 * unless that is `named_origin`, which the sentence has already named. */
static char *format_operation_suffix(const Operation *operation, const char *named_origin,
                                     const Scenario *scenario)
{
    g_autofree char *location = format_location_suffix(get_step(operation), scenario);

    if (!operation || !operation->origin || g_strcmp0(operation->origin, named_origin) == 0)
        return g_steal_pointer(&location);
    return g_strconcat(" in ", operation->origin, location, nullptr);
}

static const char *get_actor_name(const Step *step, const Scenario *scenario)
{
    return step ? scenario_get_actor_name(scenario, step->actor) : nullptr;
}

static const char *get_first_actor_name(ActorSet actors, const Scenario *scenario)
{
    return actors ? scenario_get_actor_name(scenario, g_bit_nth_lsf(actors, -1)) : nullptr;
}

static const char *get_table_name(const Trace *trace, const Operation *operation)
{
    const char *name = operation ? trace_get_relation_name(trace, operation->relation) : nullptr;

    return name || !operation ? name : "<table>";
}

static bool has_sqlstate(const Finding *finding, const char *sqlstate)
{
    return g_strcmp0(finding->sqlstate, sqlstate) == 0;
}

/* Returns the name of a file in data/advice. */
static const char *select_race_advice(const Finding *finding, const Race *race)
{
    if (g_str_equal(race->cause, "catalog_race"))
        return race->cause;
    if (has_sqlstate(finding, "40001"))
        return "serialization_failure";
    if (has_sqlstate(finding, "55P03") || has_sqlstate(finding, "57014"))
        return "lock_timeout";
    if (trace_get_unattributed_requests(finding->trace))
        return "shared_transaction";
    if (race->early_clock_user && !race->is_key_conflict &&
        (race->is_between_transactions || !race->read || g_str_equal(race->cause, "commit_order") ||
         (race->read->step == race->early_clock_user && finding->sqlstate)))
        return "clock";
    if (!finding->sqlstate && race->is_between_transactions)
        return "split_work";
    if (race->read_after_wait && !has_sqlstate(finding, "23505") && !g_str_equal(race->cause, "lost_update"))
        return "stale_snapshot";
    return g_str_equal(race->cause, "unknown") ? "race_unknown" : race->cause;
}

/* Returns true if the label of `key` has an integer column that the condition of `read` does not fix. */
static bool has_unsearched_number(const Operation *key, const Operation *read)
{
    g_autoptr(GRegex) regex = g_regex_new("(\\w+)=\\d+(,|$)", G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;

    for (g_regex_match(regex, key->label ? key->label : "", 0, &match); g_match_info_matches(match);
         g_match_info_next(match, nullptr)) {
        g_autofree char *column = g_match_info_fetch(match, 1);
        g_autofree char *pattern = g_strdup_printf("\\b%s\"? (=|IN) ", column);

        if (!read->label || !g_regex_match_simple(pattern, read->label, G_REGEX_RAW, 0))
            return true;
    }
    return false;
}

/* Returns true for a conflict as from max(number) + 1, where the two keys are meant for different rows. */
static bool computes_next_number(const Finding *finding, const Race *race)
{
    if (!race->is_key_conflict)
        return false;

    g_autoptr(GArray) tokens = sql_tokenize(race->read->step->sql);
    guint32 flags = race->read->read.predicate->flags;

    if (sql_tokens_find(tokens, "max (") >= 0 || sql_tokens_find(tokens, "desc limit") >= 0 ||
        sql_tokens_find(tokens, "count ( * ) +") >= 0)
        return true;
    /* The text of a routine's query is not observed. */
    return flags & READ_IS_NESTED && !(flags & (READ_IS_SINGLE_ROW | READ_IS_WRITE_TARGET)) &&
           has_sqlstate(finding, "23505") && has_unsearched_number(race->dependent_operation, race->read);
}

static char *format_race_title(const Finding *finding, const Scenario *scenario)
{
    const Violation *violation = &finding->violation;
    GString *title = g_string_new(nullptr);

    if (violation->kind == FINDING_INVARIANT)
        g_string_printf(title, "invariant \"%s\" is broken", finding->invariant);
    else if (violation->kind == FINDING_ANOMALY)
        g_string_assign(title, violation->is_results_only ? "results that no serial order gives"
                                                          : "anomaly, data that no serial order leaves");
    else if (violation->step)
        g_string_printf(title, "error %s, %s", finding->sqlstate, violation->step->failure.message);
    else
        g_string_printf(title, "error, %s exits with status %d",
                        scenario_get_actor_name(scenario, violation->actor),
                        finding->trace->process_results[violation->actor].status);
    if (!g_str_equal(finding->cause, "unknown")) {
        g_autofree char *cause = g_strdelimit(g_strdup(finding->cause), "_", ' ');

        g_string_append_printf(title, " (%s)", cause);
    }
    return g_string_free(title, FALSE);
}

static void explain_race(Finding *finding, const Scenario *scenario)
{
    const Trace *trace = finding->trace;
    const Step *failure = finding->violation.kind == FINDING_ERROR ? finding->violation.step : nullptr;
    Race race = race_classify(trace, &finding->violation);
    bool is_next_number = computes_next_number(finding, &race);

    race_refine_cause(&race, trace, &finding->violation, is_next_number);

    bool is_split = race.dependent_operation && race.read->step->first_in_transaction !=
                                                    race.dependent_operation->step->first_in_transaction;
    const char *read_origin = race.read ? race.read->origin : nullptr;
    g_autofree char *read_at = format_operation_suffix(race.read, nullptr, scenario);
    g_autofree char *write_at = format_operation_suffix(race.write, read_origin, scenario);
    g_autofree char *dependent_at = format_operation_suffix(race.dependent_operation, read_origin, scenario);
    g_autofree char *stale_read_at = format_operation_suffix(race.read_after_wait, nullptr, scenario);
    g_autofree char *failure_at = format_location_suffix(failure, scenario);
    g_autofree char *first_at = format_location_suffix(race.first_step, scenario);
    g_autofree char *second_at = format_location_suffix(race.second_step, scenario);
    g_autofree char *table_literal =
        race.read ? sql_quote_literal(get_table_name(trace, race.read)) : nullptr;

    finding->cause = fault_find_cause(trace, &race);
    finding->title = format_race_title(finding, scenario);
    /* clang-format off */
    finding->advice = advice_fill(select_race_advice(finding, &race), TEMPLATE_VALUES(
        "reader", get_actor_name(get_step(race.read), scenario),
        "read_at", read_at,
        "table", get_table_name(trace, race.read),
        "table_literal", table_literal,
        "match", race.read && race.read->label ? race.read->label : "...",
        "writer", get_actor_name(get_step(race.write), scenario),
        "write_at", write_at,
        "dependent_table", get_table_name(trace, race.dependent_operation),
        "dependent_at", dependent_at,
        "split", template_format_flag(is_split),
        "key_conflict", template_format_flag(race.is_key_conflict),
        "next_number", template_format_flag(is_next_number),
        "actor", get_actor_name(failure, scenario),
        "at", failure_at,
        "sqlstate", finding->sqlstate,
        "stale_reader", get_actor_name(get_step(race.read_after_wait), scenario),
        "stale_read_at", stale_read_at,
        "early", get_actor_name(race.early_clock_user, scenario),
        "late", get_actor_name(race.late_clock_user, scenario),
        "first", get_actor_name(race.first_step, scenario),
        "first_at", first_at,
        "second", get_actor_name(race.second_step, scenario),
        "second_at", second_at,
        "unattributed", get_first_actor_name(trace_get_unattributed_requests(trace), scenario)));
    /* clang-format on */
}

static void explain_serial_violation(Finding *finding, const SerialComparison *comparison)
{
    g_assert(comparison);
    finding->cause = "serial_order";
    finding->title =
        g_strdup_printf("invariant \"%s\" is broken in a serial order, with no race", finding->invariant);
    finding->advice = advice_fill(finding->cause, TEMPLATE_VALUES("order", comparison->order_text));
}

static void explain_outside_wait(Finding *finding, const Scenario *scenario)
{
    const Trace *trace = finding->trace;
    const char *actor = scenario_get_actor_name(scenario, finding->violation.actor);
    OutsideWait wait = trace->outside_waits[finding->violation.actor];
    const Step *blocked = trace_find_first_incomplete_step(trace);
    const Notification *notification =
        trace->notifications->len > 0 ? &g_array_index(trace->notifications, Notification, 0) : nullptr;
    static const struct {
        const char *cause;
        const char *advice;
        const char *object;
    } kinds[] = {
        [OUTSIDE_WAIT_OTHER] = {"unknown", "outside_wait", "outside the database"},
        [OUTSIDE_WAIT_NOTIFICATION] = {"lost_notification", "lost_notification",
                                       "for a notification (lost notification)"},
        [OUTSIDE_WAIT_POOL] = {"pool_exhaustion", "pool_exhaustion", "for a connection (pool exhaustion)"},
    };

    finding->cause = kinds[wait].cause;
    finding->title = g_strdup_printf("stuck, %s waits %s", actor, kinds[wait].object);
    finding->advice = advice_fill(
        kinds[wait].advice,
        TEMPLATE_VALUES("actor", actor, "blocked", get_actor_name(blocked, scenario), "notifier",
                        notification ? scenario_get_actor_name(scenario, notification->actor) : nullptr));
}

static void explain_stuck(Finding *finding, const Scenario *scenario)
{
    const Step *step = finding->violation.step;
    const LockWait *wait = step_find_last_wait(step, G_MAXINT);
    bool is_advisory = wait && wait->type == LOCK_TAG_ADVISORY;
    g_autofree char *location = format_location_suffix(step, scenario);

    finding->cause = cause_get_name(is_advisory ? CAUSE_ADVISORY_LOCK : CAUSE_UNKNOWN);
    finding->title = g_strdup_printf("stuck, %s waits for ever", get_actor_name(step, scenario));
    finding->advice = advice_fill(
        "stuck", TEMPLATE_VALUES("actor", get_actor_name(step, scenario), "at", location, "advisory",
                                 template_format_flag(is_advisory), "polling",
                                 template_format_flag(wait && wait->type == LOCK_TAG_POLLING), "holder",
                                 wait && wait->blockers == ACTOR_BIT(step->actor)
                                     ? "its own other connection"
                                     : get_first_actor_name(wait ? wait->blockers : 0, scenario)));
}

static void explain_deadlock(Finding *finding, const Scenario *scenario)
{
    deadlock_build_cycle(finding, scenario);

    Diagnosis diagnosis = cause_classify(finding->cycle);

    finding->sqlstate = "40P01";
    finding->cause = cause_get_name(diagnosis.cause);
    finding->title = g_strconcat("deadlock, ", advice_get_title(finding->cycle, diagnosis.cause), nullptr);
    finding->advice = advice_build_for_cycle(finding->cycle, &diagnosis);
}

void explain_finding(Finding *finding, const Scenario *scenario, const SerialComparison *comparison)
{
    const Violation *violation = &finding->violation;

    if (violation->kind == FINDING_INVARIANT)
        finding->invariant =
            ((const ScenarioInvariant *)scenario->invariants->pdata[violation->invariant])->name;
    if (violation->kind == FINDING_ERROR && violation->step)
        finding->sqlstate = violation->step->failure.sqlstate;
    if (violation->kind == FINDING_DEADLOCK)
        explain_deadlock(finding, scenario);
    else if (violation->kind == FINDING_STUCK && !violation->step)
        explain_outside_wait(finding, scenario);
    else if (violation->kind == FINDING_STUCK)
        explain_stuck(finding, scenario);
    else if (violation->migration_cause)
        migration_explain_finding(finding, scenario);
    else if (violation->occurs_serially)
        explain_serial_violation(finding, comparison);
    else if (!migration_explain_anomaly(finding, scenario, comparison))
        explain_race(finding, scenario);
    fault_explain_finding(finding, scenario);
    evidence_add(finding, scenario, comparison);
}

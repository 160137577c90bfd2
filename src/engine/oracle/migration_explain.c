#include "engine/oracle/migration_explain.h"

#include "base/template.h"
#include "base/text.h"
#include "engine/oracle/blocking.h"
#include "engine/oracle/history.h"
#include "engine/oracle/migration_data.h"
#include "engine/oracle/safe_migration.h"
#include "engine/trace/held_locks.h"
#include "sql/lexer.h"

constexpr int MAX_SQL_COLUMNS = 200;

/* Adds the step to the finding, and a line such as "  login, traffic.sql:7: SELECT ..." to its evidence. */
static void add_statement(Finding *finding, const Scenario *scenario, const Step *step, const char *sql)
{
    g_autofree char *location = step->location.file ? source_location_format(step->location) : nullptr;
    g_autofree char *text = text_to_single_line(sql ? sql : step->sql, MAX_SQL_COLUMNS);

    g_ptr_array_add(finding->involved_steps, (gpointer)step);
    g_ptr_array_add(finding->evidence,
                    g_strdup_printf("  %s%s%s: %s", scenario_get_actor_name(scenario, step->actor),
                                    location ? ", " : "", location ? location : "", text));
}

static void add_heading(Finding *finding, const char *format, ...) G_GNUC_PRINTF(2, 3);

static void add_heading(Finding *finding, const char *format, ...)
{
    va_list arguments;

    va_start(arguments);
    g_ptr_array_add(finding->evidence, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

static const char *get_table_name(const Trace *trace, guint32 relation)
{
    const char *name = trace_get_relation_name(trace, relation);

    return name ? name : "<table>";
}

/* Returns text such as "ShareLock on orders". */
static char *format_lock(const Trace *trace, const Operation *lock)
{
    if (lock->lock.target == TARGET_RELATION)
        return g_strdup_printf("%s on %s", lock_mode_get_name(lock->lock.mode),
                               get_table_name(trace, lock->relation));
    return lock->lock.target <= TARGET_KEY
               ? g_strconcat("row locks on ", get_table_name(trace, lock->relation), nullptr)
               : lock_format_object(trace, lock);
}

static const char *describe_blocked_work(const Operation *lock)
{
    if (lock->lock.target != TARGET_RELATION)
        return lock->lock.target <= TARGET_KEY ? "writes of those rows" : "every request for it";
    return lock->lock.mode == LOCK_ACCESS_EXCLUSIVE ? "every read and write"
           : lock->lock.mode >= LOCK_SHARE          ? "every write"
                                                    : "maintenance and LOCK TABLE";
}

/* Returns the routine's statement in which the step waited for `request`, or nullptr. */
static char *find_nested_statement(const Operation *request)
{
    g_autoptr(GRegex) regex =
        g_regex_new("^SQL statement \"(.*?)\"\n", G_REGEX_RAW | G_REGEX_DOTALL, 0, nullptr);

    for (guint i = 0; i < request->step->waits->len; i++) {
        const LockWait *wait = request->step->waits->pdata[i];
        g_autoptr(GMatchInfo) match = nullptr;

        if (wait->request == request && wait->context && g_regex_match(regex, wait->context, 0, &match))
            return g_match_info_fetch(match, 1);
    }
    return nullptr;
}

/* Returns the number of waiters. */
static int add_waiters(Finding *finding, const Scenario *scenario, const GArray *blockings)
{
    int count = 0;

    for (guint i = 0; i < blockings->len; i++) {
        const Step *waiter = g_array_index(blockings, Blocking, i).waiter;

        if (!waiter || g_ptr_array_find(finding->involved_steps, waiter, nullptr))
            continue;
        if (count++ == 0)
            add_heading(finding, "These statements are blocked:");
        add_statement(finding, scenario, waiter, nullptr);
    }
    return count;
}

static void explain_lock_queue(Finding *finding, const Scenario *scenario, const GArray *blockings)
{
    const Hazard *hazard = &g_array_index(blockings, Blocking, 0).hazard;
    const Step *holder = hazard->other_lock ? hazard->other_lock->step : nullptr;
    g_autofree char *lock = format_lock(finding->trace, hazard->lock);
    g_autofree char *nested_sql = find_nested_statement(hazard->lock);
    bool is_table = hazard->lock->lock.target == TARGET_RELATION && !lock_is_weak(hazard->lock);

    finding->cause = "lock_queue";
    finding->title =
        g_strdup_printf("blocking, the migration waits for %s with no lock_timeout (lock queue)", lock);
    add_heading(finding, "The migration requests %s:", lock);
    add_statement(finding, scenario, hazard->lock->step, nested_sql);
    if (holder) {
        add_heading(finding, "It waits for the transaction that has run:");
        add_statement(finding, scenario, holder, nullptr);
    }
    if (add_waiters(finding, scenario, blockings) == 0)
        add_heading(finding, "Each further client that sends this statement is blocked.");
    finding->advice =
        advice_fill(finding->cause, TEMPLATE_VALUES("lock", lock, "blocked_work",
                                                    is_table ? describe_blocked_work(hazard->lock) : nullptr,
                                                    "statement", hazard->lock->step->sql));
}

static void explain_long_lock(Finding *finding, const Scenario *scenario, const GArray *blockings)
{
    const Hazard *hazard = &g_array_index(blockings, Blocking, 0).hazard;
    const WholeTableOperation *work = hazard->work;
    const char *verb = table_work_get_verb(work->work);
    const char *table = get_table_name(finding->trace, work->relation);
    g_autofree char *lock = format_lock(finding->trace, hazard->lock);
    bool is_earlier_lock = hazard->lock->step != work->step;

    finding->cause = "long_lock";
    finding->title = g_strdup_printf("blocking, the migration holds %s while it %s all of %s (long lock)",
                                     lock, verb, table);
    if (is_earlier_lock) {
        add_heading(finding, "The migration takes %s:", lock);
        add_statement(finding, scenario, hazard->lock->step, nullptr);
        add_heading(finding, "Before it commits, it %s all of %s:", verb, table);
    } else {
        add_heading(finding, "The migration holds %s while it %s all of %s:", lock, verb, table);
    }
    add_statement(finding, scenario, work->step, work->statement);
    add_waiters(finding, scenario, blockings);
    finding->advice = safe_migration_advise_long_lock(work, table, is_earlier_lock);
    finding->advice.explanation = g_strdup_printf(
        "Until the migration commits, it blocks %s with its %s, and that time grows with the size of %s. A "
        "lock_timeout limits only the wait for a lock, and not how long the lock is held.",
        describe_blocked_work(hazard->lock), lock, table);
}

static void explain_blocking(Finding *finding, const Scenario *scenario)
{
    g_autoptr(GArray) blockings = blocking_list_waits(finding->trace, scenario);

    for (guint i = blockings->len; i-- > 0;) {
        if (hazard_get_key(&g_array_index(blockings, Blocking, i).hazard) != finding->violation.key)
            g_array_remove_index(blockings, i);
    }
    g_assert(blockings->len > 0);
    if (finding->violation.migration_cause == MIGRATION_LOCK_QUEUE)
        explain_lock_queue(finding, scenario, blockings);
    else
        explain_long_lock(finding, scenario, blockings);
}

/* Counts the names of `sql` that the error's message has in quotes. */
static int count_quoted_names(const char *sql, const Failure *failure)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    int count = 0;

    for (guint i = 0; i < tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, (int)i);
        g_autofree char *name = sql_token_is_name(token) ? sql_token_get_value(token) : nullptr;
        g_autofree char *escaped = name ? g_regex_escape_string(name, -1) : nullptr;
        g_autofree char *pattern = name ? g_strdup_printf("[\".]%s([\"(]| does not)", escaped) : nullptr;

        count += name && g_regex_match_simple(pattern, failure->message, G_REGEX_RAW, 0);
    }
    return count;
}

/* Returns the migration's change before `last_move` that has the most names in common with the error message.
 * A tie goes to the later step. */
static const Step *find_responsible_step(const Finding *finding, int migration)
{
    const Step *failure = finding->violation.step;
    const Step *best = nullptr;
    int best_score = -1;

    for (guint i = 0; i < finding->trace->steps->len; i++) {
        const Step *step = finding->trace->steps->pdata[i];

        if (step->actor != migration || step->first_move > finding->last_move ||
            step->kind != STEP_STATEMENT || !(step->effects & (EFFECT_CHANGES_CATALOG | EFFECT_WRITES)))
            continue;

        int score = 2 * (failure ? count_quoted_names(step->sql, &failure->failure) : 0) +
                    ((step->effects & EFFECT_CHANGES_CATALOG) != 0);

        best = score >= best_score ? step : best;
        best_score = MAX(best_score, score);
    }
    return best;
}

static char *format_error_title(const Finding *finding, const Scenario *scenario, const char *cause)
{
    const Violation *violation = &finding->violation;

    if (violation->step)
        return g_strdup_printf("error %s, %s (%s)", finding->sqlstate, violation->step->failure.message,
                               cause);
    return g_strdup_printf("error, %s exits with status %d (%s)",
                           scenario_get_actor_name(scenario, violation->actor),
                           finding->trace->process_results[violation->actor].status, cause);
}

static void explain_schema_change(Finding *finding, const Scenario *scenario)
{
    const Step *change = find_responsible_step(finding, scenario_get_migration_actor(scenario));
    const char *actor = scenario_get_actor_name(scenario, finding->violation.actor);

    finding->cause = "schema_change";
    finding->title = format_error_title(finding, scenario, "schema change");
    if (change) {
        add_heading(finding, "The migration runs:");
        add_statement(finding, scenario, change, nullptr);
    }
    if (finding->violation.step) {
        add_heading(finding, "This statement then fails:");
        add_statement(finding, scenario, finding->violation.step, nullptr);
    }
    finding->advice = safe_migration_advise_schema_change(change ? change->sql : "", finding->sqlstate);
    finding->advice.explanation = g_strdup_printf("%s works before the migration, and fails during or after "
                                                  "it. The application's current version keeps "
                                                  "running until a deployment has replaced every process.",
                                                  actor);
}

static void explain_migration_failure(Finding *finding, const Scenario *scenario)
{
    finding->cause = "migration_failure";
    finding->title = format_error_title(finding, scenario, "migration failure");
    if (finding->violation.step) {
        add_heading(finding, "The migration fails at:");
        add_statement(finding, scenario, finding->violation.step, nullptr);
    }
    finding->advice = advice_fill(finding->cause, TEMPLATE_VALUES("sqlstate", finding->sqlstate));
}

void migration_explain_finding(Finding *finding, const Scenario *scenario)
{
    g_assert(finding->violation.migration_cause != MIGRATION_NO_CAUSE && !finding->involved_steps);
    finding->involved_steps = g_ptr_array_new();
    if (finding->violation.kind == FINDING_BLOCKING)
        explain_blocking(finding, scenario);
    else if (finding->violation.migration_cause == MIGRATION_SCHEMA_CHANGE)
        explain_schema_change(finding, scenario);
    else
        explain_migration_failure(finding, scenario);
}

/* Returns true if an actor of the traffic does not see another's write, and continues after that write. */
static bool has_race_within_traffic(const Trace *trace, int migration)
{
    g_autoptr(History) history = history_new(trace, nullptr);

    for (guint i = 0; i < history->anti_dependencies->len; i++) {
        AntiDependency anti_dependency = g_array_index(history->anti_dependencies, AntiDependency, i);
        int reader = anti_dependency.read->step->actor;

        if (reader != migration && anti_dependency.write->step->actor != migration &&
            history->last_operations[reader]->moment.position > anti_dependency.write->moment.position)
            return true;
    }
    return false;
}

/* Returns the migration's request that SKIP LOCKED has left out, or else its scan by ctid; or nullptr. */
static const Operation *find_skipping_operation(const Trace *trace, int migration)
{
    const Operation *scan = nullptr;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step->actor != migration || step_has_failed(operation->step))
            continue;
        if (operation->kind == OPERATION_LOCK && operation->lock.target == TARGET_ROW &&
            operation->lock.result == RESULT_NOT_AVAILABLE)
            return operation;
        if (operation->kind == OPERATION_READ && operation->read.predicate->flags & READ_IS_BY_ADDRESS &&
            operation->step->waits)
            scan = operation;
    }
    return scan;
}

static void explain_skipped_rows(Finding *finding, const Scenario *scenario, const Operation *operation)
{
    const char *table = get_table_name(finding->trace, operation->relation);

    finding->cause = "skipped_rows";
    finding->title =
        g_strdup_printf("anomaly, the migration leaves a row of %s unmigrated (skipped rows)", table);
    add_heading(finding, "This batch skips a row that the traffic is using:");
    add_statement(finding, scenario, operation->step, nullptr);
    finding->advice = advice_fill(
        finding->cause,
        TEMPLATE_VALUES("table", table, "by_ctid", template_format_flag(operation->kind == OPERATION_READ),
                        "skips_locked", template_format_flag(operation->kind == OPERATION_LOCK)));
}

/* Returns the traffic's last write that commits while the migration runs, if possible one to `table`. */
static const Step *find_write_during_migration(const Trace *trace, int migration, const char *table)
{
    const Step *best = nullptr;
    bool best_has_table = false;
    int first_move = G_MAXINT;
    int last_move = -1;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == migration && step_may_write(step)) {
            first_move = MIN(first_move, step->first_move);
            last_move = MAX(last_move, step->transaction_end_move);
        }
    }
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (write->kind != OPERATION_WRITE || write->step->actor == migration ||
            write->write.committed.move <= first_move || write->write.committed.move > last_move)
            continue;

        bool has_table = g_strcmp0(trace_get_relation_name(trace, write->relation), table) == 0;

        best = has_table || !best_has_table ? write->step : best;
        best_has_table |= has_table;
    }
    return best;
}

bool migration_explain_anomaly(Finding *finding, const Scenario *scenario, const SerialComparison *comparison)
{
    const Trace *trace = finding->trace;
    int migration = scenario_get_migration_actor(scenario);

    if (migration < 0 || finding->violation.kind != FINDING_ANOMALY || !comparison ||
        comparison->differing_tables->len == 0 || trace->faulted_actors ||
        has_race_within_traffic(trace, migration))
        return false;

    const char *table = comparison->differing_tables->pdata[0];
    const Operation *skipping_operation = find_skipping_operation(trace, migration);
    const Step *write = find_write_during_migration(trace, migration, table);

    if (!skipping_operation && !(write && trace_has_writes_across_migration(trace, scenario)))
        return false;
    finding->involved_steps = g_ptr_array_new();
    if (skipping_operation) {
        explain_skipped_rows(finding, scenario, skipping_operation);
        return true;
    }
    finding->cause = "unmigrated_write";
    finding->title = g_strdup_printf(
        "anomaly, a write during the migration leaves wrong data in %s (unmigrated write)", table);
    add_heading(finding, "This write commits while the migration runs:");
    add_statement(finding, scenario, write, nullptr);
    finding->advice =
        advice_fill(finding->cause, TEMPLATE_VALUES("writer", scenario_get_actor_name(scenario, write->actor),
                                                    "table", table));
    return true;
}

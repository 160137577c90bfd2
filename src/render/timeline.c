#include "render/timeline.h"

#include "render/timeline_pause.h"

static void clear_row(gpointer row)
{
    g_free(((TimelineRow *)row)->label);
    g_free(((TimelineRow *)row)->location);
    g_free(((TimelineRow *)row)->outcome);
}

static const char *describe_step(const Step *step)
{
    switch (step->kind) {
    case STEP_SYNC:
        return "(autocommit)";
    case STEP_DISCONNECT:
        return "(disconnects)";
    case STEP_START:
        return "(starts)";
    default:
        return step->sql;
    }
}

static char *format_wait(const TimelineEntry *entry, const Scenario *scenario)
{
    GString *description = g_string_new(entry->blockers ? "waits for " : "waits");

    for (int actor = -1, count = 0; (actor = g_bit_nth_lsf(entry->blockers, actor)) >= 0; count++)
        g_string_append_printf(description, "%s%s%s", count ? " and " : "",
                               actor == entry->step->actor ? "another connection of " : "",
                               scenario_get_actor_name(scenario, actor));
    return g_string_free(description, FALSE);
}

static char *format_fault(const Step *step)
{
    static const char *const descriptions[] = {
        [FAULT_ROLLBACK] = "the commit fails with 40001",
        [FAULT_DISCONNECT] = "the connection drops before this statement",
        [FAULT_LOST_COMMIT] = "committed, but the connection drops before the response"};

    if (step->fault == FAULT_ROLLBACK && !step_is_commit(step))
        return g_strdup_printf("FAULT rollback: commit %d of this statement fails with 40001",
                               step->commit_count + 1);
    return g_strdup_printf("FAULT %s: %s", fault_kind_get_name(step->fault), descriptions[step->fault]);
}

static char *format_result(const TimelineRow *row, const Trace *trace)
{
    const Step *step = row->entry->step;
    bool has_rows =
        step->rows_text && step->rows_text->len > 0 && step->rows_text->str[step->rows_text->len - 1] != '=';

    if (step->fault)
        return format_fault(step);
    if (step_has_failed(step))
        return g_strdup_printf("ERROR %s: %s%s", step->failure.sqlstate, step->failure.message,
                               step->is_failure_handled &&
                                       !process_result_has_crashed(&trace->process_results[step->actor])
                                   ? " (handled)"
                                   : "");
    if (step->is_deadlock_victim)
        return g_strdup("a deadlock, which its handler catches");
    if (has_rows && step->row_count > 1)
        return g_strdup_printf("%" G_GINT64_FORMAT " rows: %s", step->row_count, step->rows_text->str);
    if (has_rows)
        return g_strdup(step->rows_text->str);
    if (step->tag && g_str_has_suffix(step->tag, " 0"))
        return g_strdup("no row");
    if (g_strcmp0(step->tag, "ROLLBACK") == 0 && step->control.kind == CONTROL_COMMIT)
        return g_strdup("rolled back");
    return row->is_continuation ? g_strdup("done") : nullptr;
}

static char *format_outcome(const TimelineRow *row, const Trace *trace, const Scenario *scenario)
{
    if (row->kind == ENTRY_WAITING)
        return format_wait(row->entry, scenario);
    if (row->kind == ENTRY_PAUSED)
        return timeline_format_pause(trace, row->entry);
    if (row->is_deferred_checks)
        return row->is_continuation ? g_strdup("done") : nullptr;
    return format_result(row, trace);
}

static bool ends_deferred_checks(const TimelineEntry *entry)
{
    return entry->kind == ENTRY_PAUSED && entry->point.kind == POINT_COMMIT && step_is_commit(entry->step);
}

/* Returns the set of the commits that pause after their deferred triggers. */
static GHashTable *find_split_commits(const Trace *trace)
{
    GHashTable *steps = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->timeline->len; i++) {
        const TimelineEntry *entry = &g_array_index(trace->timeline, TimelineEntry, i);

        if (ends_deferred_checks(entry))
            g_hash_table_add(steps, entry->step);
    }
    return steps;
}

static bool is_shown(const TimelineEntry *entry)
{
    const Step *step = entry->step;

    return entry->kind != ENTRY_COMPLETED || entry->is_continuation || step->is_deadlock_victim ||
           step->fault || (step_has_failed(step) && !step->is_auxiliary) ||
           (!step->is_auxiliary && step->kind != STEP_PREPARE && step->kind != STEP_START);
}

GArray *timeline_build(const Trace *trace, const Scenario *scenario, int last_move)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(TimelineRow));
    g_autoptr(GHashTable) step_numbers = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) split_commits = find_split_commits(trace);
    int step_count = 0;

    g_array_set_clear_func(rows, clear_row);
    for (guint i = 0; i < trace->timeline->len; i++) {
        const TimelineEntry *entry = &g_array_index(trace->timeline, TimelineEntry, i);
        Step *step = entry->step;

        if (entry->move > last_move || !is_shown(entry))
            continue;

        int number = GPOINTER_TO_INT(g_hash_table_lookup(step_numbers, step));
        TimelineRow row = {.entry = entry,
                           .kind = ends_deferred_checks(entry) ? ENTRY_COMPLETED : entry->kind,
                           .number = number ? number : ++step_count,
                           .is_continuation = number > 0,
                           .is_deferred_checks = g_hash_table_contains(split_commits, step),
                           .is_failure = entry->kind == ENTRY_COMPLETED &&
                                         (step_has_failed(step) || step->is_deadlock_victim || step->fault),
                           .location =
                               step->location.file ? source_location_format(step->location) : nullptr};

        row.sql = row.is_deferred_checks ? "(deferred checks, before the commit)" : describe_step(step);
        row.label = step->connection_number
                        ? g_strdup_printf("[connection %d] %s", step->connection_number, row.sql)
                        : g_strdup(row.sql);
        row.outcome = format_outcome(&row, trace, scenario);
        g_array_append_val(rows, row);
        g_hash_table_insert(step_numbers, step, GINT_TO_POINTER(row.number));
        if (ends_deferred_checks(entry)) {
            g_hash_table_remove(split_commits, step);
            g_hash_table_remove(step_numbers, step);
        }
    }
    return rows;
}

int timeline_find_last_row(const GArray *timeline, const Step *step)
{
    int row = (int)timeline->len - 1;

    while (row >= 0 && timeline_get_entry(timeline, row)->step != step)
        row--;
    return row;
}

int timeline_find_operation_row(const GArray *timeline, const Operation *operation)
{
    for (int row = 0; operation && row < (int)timeline->len; row++) {
        const TimelineEntry *entry = timeline_get_entry(timeline, row);

        if (entry->step == operation->step && entry->position >= operation->moment.position)
            return row;
    }
    return -1;
}

ActorSet timeline_get_actors(const GArray *timeline)
{
    ActorSet actors = 0;

    for (int row = 0; row < (int)timeline->len; row++)
        actors |= ACTOR_BIT(timeline_get_entry(timeline, row)->step->actor);
    return actors;
}

Race timeline_find_race(const Finding *finding)
{
    if (!finding || finding->cycle || finding->violation.kind == FINDING_STUCK || finding->involved_steps ||
        finding->violation.occurs_serially)
        return (Race){};
    return race_classify(finding->trace, &finding->violation);
}

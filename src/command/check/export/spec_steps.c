#include "command/check/export/spec_steps.h"

#include "base/hash.h"
#include "command/check/export/block.h"
#include "engine/trace/held_locks.h"
#include "sql/lexer.h"

#define DEFERRED_CHECKS_SQL "SET CONSTRAINTS ALL IMMEDIATE"

typedef struct {
    ExportedSteps *exported_steps;
    const GArray *timeline;
    const Verdict *verdict;
    int step_numbers[MAX_ACTORS]; /* of each actor's latest step */
} Translation;

static void clear_exported_step(gpointer exported)
{
    g_free(((ExportedStep *)exported)->name);
    g_free(((ExportedStep *)exported)->sql);
}

/* Takes ownership of `sql`. The result is valid until the next step is added. */
static ExportedStep *add_exported_step(const Translation *translation, int actor, const char *suffix,
                                       char *sql)
{
    GArray *list = translation->exported_steps->list;
    const char *actor_name = scenario_get_actor_name(translation->verdict->scenario, actor);
    ExportedStep exported = {
        .actor = actor,
        .name = g_strdup_printf("%s_%d%s", actor_name, translation->step_numbers[actor], suffix),
        .sql = sql};

    g_array_append_val(list, exported);
    return &g_array_index(list, ExportedStep, list->len - 1);
}

static bool is_commit(const Step *step)
{
    return step->kind == STEP_SYNC || (step->kind == STEP_STATEMENT && step->control.kind == CONTROL_COMMIT);
}

/* Returns the row at `index` if it belongs to `actor` and succeeds without waiting, else nullptr. */
static const TimelineRow *get_immediate_success(const GArray *timeline, int index, int actor)
{
    const TimelineRow *row = index < (int)timeline->len ? timeline_get_row(timeline, index) : nullptr;

    return row && row->entry->step->actor == actor && row->kind == ENTRY_COMPLETED &&
                   (row->is_deferred_checks || !step_has_failed(row->entry->step))
               ? row
               : nullptr;
}

/* Returns true if no other step runs between the end of the step that begins at `index` and its implicit
 * commit. */
static bool commits_immediately(const GArray *timeline, int index)
{
    const Step *step = timeline_get_entry(timeline, index)->step;

    while (index < (int)timeline->len && (timeline_get_entry(timeline, index)->step != step ||
                                          timeline_get_row(timeline, index)->kind != ENTRY_COMPLETED))
        index++;

    const TimelineRow *next = get_immediate_success(timeline, index + 1, step->actor);

    if (next && next->is_deferred_checks)
        next = get_immediate_success(timeline, index + 2, step->actor);
    return next && next->entry->step->kind == STEP_SYNC;
}

/* Returns true if the timeline shows the implicit commit of the step that begins at `index`. It omits the
 * commit of a statement that held no lock. */
static bool has_commit_row(const GArray *timeline, int index)
{
    const Step *step = timeline_get_entry(timeline, index)->step;

    while (++index < (int)timeline->len) {
        const Step *next = timeline_get_entry(timeline, index)->step;

        if (next != step && next->pid == step->pid)
            return next->first_in_transaction == step->first_in_transaction;
    }
    return false;
}

static bool must_run_outside_transaction(const Step *step)
{
    g_autoptr(GArray) tokens = sql_tokenize(step->sql);

    return step->effects & EFFECT_COMMITS || sql_tokens_find(tokens, "concurrently") >= 0 ||
           sql_tokens_match(tokens, 0, "vacuum");
}

/* Adds the SQL that has the effect of the step's fault. isolationtester cannot drop a connection, and the
 * actor ends after that anyway. */
static bool add_fault_step(Translation *translation, const Step *step, GError **error)
{
    bool is_in_transaction = translation->exported_steps->actors_in_transaction & ACTOR_BIT(step->actor);

    if (step->fault == FAULT_ROLLBACK && !(is_in_transaction && is_commit(step)))
        return error_set_at_location(
            error, step->location, "keep the scenario and its --schedule, for pgtangle replay",
            "isolationtester cannot fail a commit inside a statement that must run outside BEGIN");
    add_exported_step(
        translation, step->actor, "_fault",
        g_strdup_printf("/* fault: %s */%s%s", fault_kind_get_name(step->fault),
                        is_in_transaction ? " ROLLBACK;" : "",
                        step->fault == FAULT_ROLLBACK ? "" : " SELECT pg_advisory_unlock_all();"));
    translation->exported_steps->actors_in_transaction &= ~ACTOR_BIT(step->actor);
    return true;
}

static bool begin_step(Translation *translation, int row, GError **error)
{
    const Step *step = timeline_get_entry(translation->timeline, row)->step;
    bool is_deferred_checks = timeline_get_row(translation->timeline, row)->is_deferred_checks;
    Isolation isolation = translation->verdict->isolation;
    bool is_in_transaction = translation->exported_steps->actors_in_transaction & ACTOR_BIT(step->actor);

    translation->step_numbers[step->actor] = timeline_get_row(translation->timeline, row)->number;
    if (!is_deferred_checks && (step->fault == FAULT_ROLLBACK || step->fault == FAULT_DISCONNECT))
        return add_fault_step(translation, step, error);
    if ((step->kind != STEP_STATEMENT && !is_in_transaction) ||
        (is_deferred_checks && get_immediate_success(translation->timeline, row, step->actor) &&
         get_immediate_success(translation->timeline, row + 1, step->actor)))
        return true;

    bool has_delayed_commit = !is_in_transaction && step->block_after == BLOCK_IMPLICIT &&
                              has_commit_row(translation->timeline, row) &&
                              !commits_immediately(translation->timeline, row);
    bool needs_begin = has_delayed_commit && !must_run_outside_transaction(step);
    const char *original_sql = is_deferred_checks        ? DEFERRED_CHECKS_SQL
                               : step->kind == STEP_SYNC ? "COMMIT"
                                                         : step->sql;
    g_autofree char *sql_at_level =
        isolation ? isolation_replace(original_sql, isolation) : g_strdup(original_sql);
    g_autofree char *sql = block_escape_sql(sql_at_level, false, step->location, error);

    if (!sql)
        return false;
    if (step->tag && g_str_has_prefix(step->tag, "COPY"))
        return error_set_at_location(error, step->location, "use INSERT or SELECT",
                                     "isolationtester cannot run a COPY");

    ExportedStep *exported = add_exported_step(translation, step->actor, "",
                                               g_strconcat(needs_begin ? "BEGIN; " : "", sql, ";", nullptr));

    exported->source = step;
    exported->is_deferred_checks = is_deferred_checks;
    exported->commits_early = has_delayed_commit && !needs_begin;
    exported->waits = timeline_get_entry(translation->timeline, row)->kind == ENTRY_WAITING;
    translation->exported_steps->actors_in_transaction |= needs_begin ? ACTOR_BIT(step->actor) : 0;
    return true;
}

static void end_step(Translation *translation, const Step *step)
{
    ExportedSteps *exported_steps = translation->exported_steps;
    ActorSet actor = ACTOR_BIT(step->actor);
    bool timed_out = step_has_failed(step) && strstr("55P03 57014", step->failure.sqlstate) &&
                     strstr(step->failure.message, "timeout");

    /* isolationtester sends a step only after the session's previous step has ended, so an empty step waits
     * for the timeout. */
    if (step_has_failed(step) && step->block_after == BLOCK_NONE &&
        exported_steps->actors_in_transaction & actor && !is_commit(step))
        add_exported_step(translation, step->actor, "_rollback", g_strdup("ROLLBACK;"));
    else if (timed_out)
        add_exported_step(translation, step->actor, "_ends", g_strdup(""));
    if (step->block_after != BLOCK_IMPLICIT)
        exported_steps->actors_in_transaction = step->block_after == BLOCK_NONE
                                                    ? exported_steps->actors_in_transaction & ~actor
                                                    : exported_steps->actors_in_transaction | actor;
    exported_steps->victims |= step->is_deadlock_victim ? actor : 0;
}

/* Returns true if, in `move`, both steps request one lock in conflicting modes or both call nextval(). */
static bool steps_compete(const Trace *trace, const Step *first, const Step *second, int move)
{
    g_autoptr(GHashTable) first_modes = g_hash_table_new(nullptr, nullptr);
    const Step *steps[] = {first, second};

    for (size_t pass = 0; pass < G_N_ELEMENTS(steps); pass++) {
        for (guint i = 0; i < trace->operations->len; i++) {
            const Operation *lock = trace->operations->pdata[i];

            if (lock->kind != OPERATION_LOCK || lock->step != steps[pass] || lock->moment.move > move ||
                lock->lock.granted.move < move)
                continue;

            gpointer key = HASH_KEY(lock_get_object_id(lock));
            LockMode first_mode = GPOINTER_TO_UINT(g_hash_table_lookup(first_modes, key));

            if (pass == 0)
                g_hash_table_insert(first_modes, key, GUINT_TO_POINTER(MAX(first_mode, lock->lock.mode)));
            else if (lock_modes_conflict(first_mode, lock->lock.mode))
                return true;
        }
    }
    return first->effects & second->effects & EFFECT_USES_SEQUENCE;
}

/* Returns the wait from which the step of the row at `index` resumes, or nullptr. */
static const LockWait *find_ended_wait(const GArray *timeline, int index)
{
    const TimelineRow *row = timeline_get_row(timeline, index);

    while (row->is_continuation && --index >= 0) {
        if (timeline_get_entry(timeline, index)->step == row->entry->step)
            return timeline_get_row(timeline, index)->kind == ENTRY_WAITING
                       ? timeline_get_entry(timeline, index)->wait
                       : nullptr;
    }
    return nullptr;
}

/* Returns true if the step of the row at `index` and an earlier row's step wake from one release, and their
 * order may matter. */
static bool wakes_with_competitor(const Trace *trace, const GArray *timeline, int index)
{
    const TimelineEntry *entry = timeline_get_entry(timeline, index);
    const LockWait *wait = find_ended_wait(timeline, index);

    for (int i = index - 1; wait && i >= 0 && timeline_get_entry(timeline, i)->move == entry->move; i--) {
        const Step *other = timeline_get_entry(timeline, i)->step;
        const LockWait *other_wait = find_ended_wait(timeline, i);

        if (other_wait && other != entry->step && wait->blockers & other_wait->blockers &&
            !(wait->blockers & ACTOR_BIT(other->actor)) &&
            steps_compete(trace, other, entry->step, entry->move))
            return true;
    }
    return false;
}

static bool check_enforceable(const Translation *translation, const Trace *trace, int row, int last_move,
                              GError **error)
{
    const TimelineEntry *entry = timeline_get_entry(translation->timeline, row);
    bool is_unordered_wakeup = wakes_with_competitor(trace, translation->timeline, row);

    if (timeline_get_row(translation->timeline, row)->kind == ENTRY_PAUSED)
        return error_set_at_location(
            error, entry->step->location, "with --no-pauses, check looks for a finding that needs no pause",
            "the schedule pauses inside this statement, and isolationtester cannot pause a statement");
    if (is_unordered_wakeup && entry->move <= last_move)
        return error_set_at_location(
            error, entry->step->location, "\"pgtangle replay\" can enforce that schedule",
            "this statement and another wake together, and isolationtester leaves their order to "
            "the server");
    translation->exported_steps->has_unordered_wakeup |= is_unordered_wakeup;
    return true;
}

bool exported_steps_build(ExportedSteps *exported_steps, const Trace *trace, const Verdict *verdict,
                          int last_move, GError **error)
{
    g_autoptr(GArray) timeline = timeline_build(trace, verdict->scenario, G_MAXINT);
    Translation translation = {exported_steps, timeline, verdict, {}};

    exported_steps->list = g_array_new(FALSE, FALSE, sizeof(ExportedStep));
    g_array_set_clear_func(exported_steps->list, clear_exported_step);
    for (int row = 0; row < (int)timeline->len; row++) {
        const TimelineEntry *entry = timeline_get_entry(timeline, row);

        if (!check_enforceable(&translation, trace, row, last_move, error) ||
            (!timeline_get_row(timeline, row)->is_continuation && !begin_step(&translation, row, error)))
            return false;
        if (entry->kind == ENTRY_COMPLETED)
            end_step(&translation, entry->step);
        if (entry->kind == ENTRY_COMPLETED && entry->step->fault == FAULT_LOST_COMMIT &&
            !timeline_get_row(timeline, row)->is_deferred_checks &&
            !add_fault_step(&translation, entry->step, error))
            return false;
    }
    for (int actor = 0; actor < (int)verdict->scenario->actors->len; actor++) {
        if (translation.step_numbers[actor] == 0)
            add_exported_step(&translation, actor, "", g_strdup(""));
        if (exported_steps->actors_in_transaction & ACTOR_BIT(actor) && !trace->stuck_actors)
            add_exported_step(&translation, actor, "_end", g_strdup("ROLLBACK;"));
    }
    exported_steps->actors_in_transaction = trace->stuck_actors ? exported_steps->actors_in_transaction : 0;
    return true;
}

void exported_steps_clear(ExportedSteps *exported_steps)
{
    g_clear_pointer(&exported_steps->list, g_array_unref);
}

#include "engine/trace/trace.h"

#include <postgres_ext.h>

#include "base/hash.h"

constexpr int MAX_SHOWN_ROWS = 4;
constexpr int MAX_SHOWN_BYTES = 400;

static void step_free(gpointer data)
{
    Step *step = data;

    g_clear_pointer(&step->procedure_commits, g_array_unref);
    g_free(step->sql);
    g_free(step->failure.message);
    g_free(step->failure.detail);
    g_free(step->failure.context);
    g_free(step->failure.constraint);
    g_free(step->tag);
    g_free(step->script_warning);
    g_clear_pointer(&step->waits, g_ptr_array_unref);
    if (step->rows_text)
        g_string_free(step->rows_text, TRUE);
    g_clear_pointer(&step->values, g_ptr_array_unref);
    if (step->copy_data)
        g_string_free(step->copy_data, TRUE);
    g_free(step);
}

static void clear_invariant_result(gpointer data)
{
    g_free(((InvariantResult *)data)->error_message);
}

Trace *trace_new(void)
{
    constexpr gsize STRING_CHUNK_SIZE = 256;
    Trace *trace = g_atomic_rc_box_new(Trace);

    *trace = (Trace){.steps = g_ptr_array_new_with_free_func(step_free),
                     .timeline = g_array_new(FALSE, FALSE, sizeof(TimelineEntry)),
                     .moves = g_array_new(FALSE, FALSE, sizeof(Move)),
                     .operations = g_ptr_array_new_with_free_func(g_free),
                     .whole_table_operations = g_array_new(FALSE, FALSE, sizeof(WholeTableOperation)),
                     .generated_values = g_array_new(FALSE, FALSE, sizeof(GeneratedValue)),
                     .notifications = g_array_new(FALSE, FALSE, sizeof(Notification)),
                     .notes = g_ptr_array_new_with_free_func(g_free),
                     .relation_names = g_hash_table_new(nullptr, nullptr),
                     .invariants = g_array_new(FALSE, FALSE, sizeof(InvariantResult)),
                     .blocks = g_ptr_array_new_with_free_func(g_free),
                     .strings = g_string_chunk_new(STRING_CHUNK_SIZE)};
    g_array_set_clear_func(trace->invariants, clear_invariant_result);
    return trace;
}

static void clear_trace(gpointer data)
{
    Trace *trace = data;

    g_ptr_array_unref(trace->steps);
    g_array_unref(trace->timeline);
    g_array_unref(trace->moves);
    g_clear_pointer(&trace->events, event_sequence_free);
    g_ptr_array_unref(trace->operations);
    g_array_unref(trace->whole_table_operations);
    g_array_unref(trace->generated_values);
    g_clear_pointer(&trace->rounded_periods, g_array_unref);
    g_array_unref(trace->notifications);
    g_ptr_array_unref(trace->notes);
    g_hash_table_unref(trace->relation_names);
    g_array_unref(trace->invariants);
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        g_free(trace->process_results[actor].output);
        g_free(trace->process_results[actor].error_output);
    }
    g_clear_pointer(&trace->diff, database_diff_free);
    g_ptr_array_unref(trace->blocks);
    g_string_chunk_free(trace->strings);
}

Trace *trace_ref(Trace *trace)
{
    return g_atomic_rc_box_acquire(trace);
}

void trace_unref(Trace *trace)
{
    g_atomic_rc_box_release_full(trace, clear_trace);
}

void *trace_adopt(Trace *trace, void *block)
{
    g_ptr_array_add(trace->blocks, block);
    return block;
}

static bool merge_set(RelationSet *set, const RelationSet *other)
{
    bool is_changed = false;

    for (guint i = 0; i < G_N_ELEMENTS(set->bits); i++) {
        is_changed |= (other->bits[i] & ~set->bits[i]) != 0;
        set->bits[i] |= other->bits[i];
    }
    return is_changed;
}

bool tracking_merge(Tracking *tracking, const Tracking *other)
{
    bool is_changed = other->has_transaction_ids > tracking->has_transaction_ids ||
                      other->has_connection_pool > tracking->has_connection_pool ||
                      other->has_contended_ddl > tracking->has_contended_ddl ||
                      other->has_catalog_commit > tracking->has_catalog_commit ||
                      other->has_clock_ticks > tracking->has_clock_ticks ||
                      other->has_persistent_caches > tracking->has_persistent_caches ||
                      other->requires_all_waits > tracking->requires_all_waits ||
                      other->has_heavyweight_try_lock > tracking->has_heavyweight_try_lock ||
                      other->has_asymmetry > tracking->has_asymmetry ||
                      other->driver_revision > tracking->driver_revision ||
                      other->has_listener > tracking->has_listener;

    tracking->driver_revision = MAX(tracking->driver_revision, other->driver_revision);
    tracking->has_catalog_commit |= other->has_catalog_commit;
    tracking->has_clock_ticks |= other->has_clock_ticks;
    tracking->has_listener |= other->has_listener;
    tracking->has_contended_ddl |= other->has_contended_ddl;
    tracking->has_persistent_caches |= other->has_persistent_caches;
    tracking->requires_all_waits |= other->requires_all_waits;
    tracking->has_heavyweight_try_lock |= other->has_heavyweight_try_lock;
    tracking->has_asymmetry |= other->has_asymmetry;
    tracking->has_transaction_ids |= other->has_transaction_ids;
    tracking->has_connection_pool |= other->has_connection_pool;
    is_changed |= merge_set(&tracking->relations, &other->relations);
    is_changed |= merge_set(&tracking->shared_locks, &other->shared_locks);
    return is_changed;
}

bool trace_has_effect(const Trace *trace, StepEffect effect)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        if (((const Step *)trace->steps->pdata[i])->effects & effect)
            return true;
    }
    return false;
}

bool process_result_has_crashed(const ProcessResult *result)
{
    /* From Python and Java, asyncio, and Ruby. */
    static const char *const reports[] = {"Exception in thread ", " exception was never retrieved",
                                          " terminated with exception (report_on_exception"};

    for (size_t i = 0; result->error_output && i < G_N_ELEMENTS(reports); i++) {
        if (strstr(result->error_output, reports[i]))
            return true;
    }
    return result->status != 0;
}

StepId step_get_canonical_id(const Step *step, int representative)
{
    return hash_mix(hash_mix(step->identity, step->kind << 8 | representative), step->occurrence);
}

bool step_has_failed(const Step *step)
{
    return step->failure.sqlstate[0] != '\0';
}

bool step_is_commit(const Step *step)
{
    return step->kind == STEP_SYNC || step->control.kind == CONTROL_COMMIT;
}

bool step_may_write(const Step *step)
{
    return step->effects & (EFFECT_ATTEMPTS_WRITE | EFFECT_WRITES | EFFECT_CHANGES_CATALOG | EFFECT_NOTIFIES);
}

bool step_is_session_local(const Step *step)
{
    return !(step->effects &
             (EFFECT_READS | EFFECT_LOCKS | EFFECT_ATTEMPTS_WRITE | EFFECT_WRITES | EFFECT_CHANGES_CATALOG |
              EFFECT_USES_SEQUENCE | EFFECT_NOTIFIES | EFFECT_IS_OPAQUE));
}

bool step_changed_no_row(const Step *step)
{
    return g_strcmp0(step->tag, "UPDATE 0") == 0 || g_strcmp0(step->tag, "DELETE 0") == 0;
}

void step_set_failure(Step *step, const char *(*get_field)(const void *source, char code), const void *source)
{
    const char *sqlstate = get_field(source, PG_DIAG_SQLSTATE);

    if (step_has_failed(step))
        return;
    step->failure = (Failure){.message = g_strdup(get_field(source, PG_DIAG_MESSAGE_PRIMARY)),
                              .detail = g_strdup(get_field(source, PG_DIAG_MESSAGE_DETAIL)),
                              .context = g_strdup(get_field(source, PG_DIAG_CONTEXT)),
                              .constraint = g_strdup(get_field(source, PG_DIAG_CONSTRAINT_NAME))};
    g_strlcpy(step->failure.sqlstate, sqlstate ? sqlstate : "XX000", sizeof step->failure.sqlstate);
}

void step_add_row(Step *step, int column_count, const char *const *names, const char *const *values)
{
    guint64 hash = 0;

    for (int i = 0; i < column_count; i++)
        hash = hash_text(hash, values[i]);
    step->rows_hash += hash;
    if (++step->row_count > MAX_SHOWN_ROWS || !step->rows_text)
        return;

    GStrv row = g_new0(char *, column_count + 1);

    for (int i = 0; i < column_count; i++)
        row[i] = g_strndup(values[i] ? values[i] : "", MAX_SHOWN_BYTES);
    if (!step->values)
        step->values = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_ptr_array_add(step->values, row);
    g_string_append(step->rows_text, step->row_count > 1 ? "; " : "");
    for (int i = 0; i < column_count && step->rows_text->len < MAX_SHOWN_BYTES; i++) {
        bool has_name = names[i] && strcmp(names[i], "?column?") != 0;

        g_string_append_printf(step->rows_text, "%s%s%s%.*s", i > 0 ? ", " : "", has_name ? names[i] : "",
                               has_name ? "=" : "", MAX_SHOWN_BYTES, values[i] ? values[i] : "NULL");
    }
}

void trace_add_note(Trace *trace, const char *kind, guint64 key, const char *message)
{
    TraceNote *note = g_malloc(sizeof *note + strlen(message) + 1);

    *note = (TraceNote){kind, key};
    g_stpcpy(note->message, message);
    g_ptr_array_add(trace->notes, note);
}

const char *trace_get_relation_name(const Trace *trace, guint32 relation)
{
    return g_hash_table_lookup(trace->relation_names, GUINT_TO_POINTER(relation));
}

const Step *trace_find_first_incomplete_step(const Trace *trace)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        if (!((const Step *)trace->steps->pdata[i])->is_completed)
            return trace->steps->pdata[i];
    }
    return nullptr;
}

const TimelineEntry *trace_find_last_entry(const Trace *trace, const Step *step, int move)
{
    for (guint i = trace->timeline->len; i-- > 0;) {
        const TimelineEntry *entry = &g_array_index(trace->timeline, TimelineEntry, i);

        if (entry->step == step && entry->move <= move)
            return entry;
    }
    return nullptr;
}

const LockWait *step_find_last_wait(const Step *step, int position)
{
    for (guint i = step->waits ? step->waits->len : 0; i-- > 0;) {
        if (((const LockWait *)step->waits->pdata[i])->moment.position <= position)
            return step->waits->pdata[i];
    }
    return nullptr;
}

const LockWait *step_find_deadlock_wait(const Step *step)
{
    for (guint i = 0; step->waits && i < step->waits->len; i++) {
        if (((const LockWait *)step->waits->pdata[i])->is_deadlock)
            return step->waits->pdata[i];
    }
    return nullptr;
}

/* Returns the step of that backend that had begun to wait, and was not completed, at `moment`. */
static const Step *find_waiting_step(const Trace *trace, int pid, Moment moment)
{
    for (guint i = trace->steps->len; i-- > 0;) {
        const Step *step = trace->steps->pdata[i];

        if (step->pid == pid && step->last_move >= moment.move && step_find_last_wait(step, moment.position))
            return step;
    }
    return nullptr;
}

/* Extends `members` along the blockers of its last step, by at most `max_length` steps, until a wait leads
 * back to the first. */
static bool extend_cycle(const Trace *trace, GPtrArray *members, Moment moment, int max_length)
{
    const LockWait *wait = step_find_last_wait(members->pdata[members->len - 1], moment.position);

    for (int i = 0; i < wait->blocker_count; i++) {
        const Step *blocker = find_waiting_step(trace, wait->blocker_pids[i], moment);

        if (blocker == members->pdata[0])
            return true;
        if (!blocker || max_length == 0 || g_ptr_array_find(members, blocker, nullptr))
            continue;
        g_ptr_array_add(members, (gpointer)blocker);
        if (extend_cycle(trace, members, moment, max_length - 1))
            return true;
        g_ptr_array_set_size(members, (int)members->len - 1);
    }
    return false;
}

GPtrArray *trace_get_deadlock_members(const Trace *trace, const Step *victim)
{
    const LockWait *wait = step_find_deadlock_wait(victim);
    GPtrArray *members = g_ptr_array_new();

    g_assert(wait);
    g_ptr_array_add(members, (gpointer)victim);
    /* The shortest cycle leaves out the steps that are only queued. */
    for (int max_length = 1; max_length < OBSERVER_MAX_BLOCKERS; max_length++) {
        if (extend_cycle(trace, members, wait->moment, max_length))
            break;
    }
    return members;
}

bool trace_has_statement(const Trace *trace, StepId statement_id)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        if (((const Step *)trace->steps->pdata[i])->statement_id == statement_id)
            return true;
    }
    return false;
}

ActorSet trace_get_unattributed_requests(const Trace *trace)
{
    ActorSet started = 0;
    ActorSet attributed = 0;

    for (guint i = 0; trace->coverage_gaps & GAP_INFERRED_REQUEST && i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        started |= step->kind == STEP_START ? ACTOR_BIT(step->actor) : 0;
        attributed |=
            step->kind == STEP_STATEMENT && !step_is_session_local(step) ? ACTOR_BIT(step->actor) : 0;
    }
    return started & ~attributed;
}

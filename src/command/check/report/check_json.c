#include "command/check/report/check_format.h"
#include "command/check/report/check_report.h"
#include "engine/oracle/finding_locations.h"
#include "render/cycle_json.h"
#include "render/timeline_locks.h"

static void set_bool(json_object *object, const char *key, bool value)
{
    json_object_object_add(object, key, json_object_new_boolean(value));
}

static json_object *acquired_locks_to_json(const TimelineLockState *state, int row)
{
    int lock_count = 0;
    const TimelineLock *locks = timeline_lock_state_get_acquired(state, row, &lock_count);
    json_object *array = json_object_new_array();

    for (int i = 0; i < lock_count; i++) {
        json_object *object = json_object_new_object();

        json_set_text(object, "object", locks[i].object);
        json_set_text(object, "mode", locks[i].mode);
        json_object_array_add(array, object);
    }
    return array;
}

static json_object *timeline_to_json(const Trace *trace, const Scenario *scenario, int last_move)
{
    static const char *const states[] = {
        [ENTRY_COMPLETED] = "done", [ENTRY_WAITING] = "waits", [ENTRY_PAUSED] = "paused"};
    g_autoptr(GArray) timeline = timeline_build(trace, scenario, last_move);
    g_auto(TimelineLockState) locks = timeline_lock_state_build(timeline, trace, scenario, nullptr);
    json_object *rows = json_object_new_array();

    for (guint i = 0; i < timeline->len; i++) {
        const TimelineRow *row = &g_array_index(timeline, TimelineRow, i);
        const TimelineWait *wait = timeline_lock_state_get_wait(&locks, (int)i);
        json_object *object = json_object_new_object();

        json_set_int(object, "step", row->number);
        json_set_text(object, "actor", scenario_get_actor_name(scenario, row->entry->step->actor));
        json_set_text(object, "sql", row->sql);
        json_set_text(object, "place", row->location);
        json_set_text(object, "function",
                      row->entry->step->frame ? row->entry->step->frame->function : nullptr);
        if (row->entry->step->connection_number)
            json_set_int(object, "connection", row->entry->step->connection_number);
        json_set_text(object, "state", row->is_failure ? "failed" : states[row->kind]);
        json_set_text(object, "outcome", row->outcome);
        json_set_text(object, "fault",
                      row->is_failure ? fault_kind_get_name(row->entry->step->fault) : nullptr);
        json_set_text(object, "waits_for", wait ? wait->lock : nullptr);
        json_object_object_add(object, "locks", acquired_locks_to_json(&locks, (int)i));
        json_object_array_add(rows, object);
    }
    return rows;
}

static json_object *locations_to_json(const Finding *finding)
{
    g_autoptr(GArray) frames = finding_list_locations(finding);
    json_object *array = json_object_new_array();

    for (guint i = 0; i < frames->len; i++) {
        const SourceFrame *frame = &g_array_index(frames, SourceFrame, i);
        json_object *object = json_object_new_object();

        json_set_text(object, "file", frame->file);
        json_set_int(object, "line", frame->line);
        json_set_text(object, "function", frame->function);
        json_object_array_add(array, object);
    }
    return array;
}

json_object *check_json_build_finding(const CheckReport *report, const Finding *finding)
{
    const Scenario *scenario = report->verdict->scenario;
    g_autofree char *schedule = schedule_format(&finding->schedule, scenario);
    g_autofree char *replay = check_format_replay_command(report, finding);
    json_object *object = json_object_new_object();
    json_object *evidence = json_object_new_array();

    json_set_text(object, "kind", finding_get_kind_name(finding->violation.kind));
    json_set_text(object, "invariant", finding->invariant);
    json_set_text(object, "sqlstate", finding->sqlstate);
    json_set_text(object, "cause", finding->cause);
    json_set_text(object, "schedule", schedule);
    json_set_text(object, "title", finding->title);
    set_bool(object, "allowed", finding->is_allowed);
    set_bool(object, "confirmed", finding->is_confirmed);
    cycle_json_set_advice(object, &finding->advice);
    json_object_object_add(object, "fix_verified",
                           finding->fix_status == FIX_VERIFIED ? json_object_new_boolean(true) : nullptr);
    json_set_text(object, "replay", replay);
    for (guint i = 0; i < finding->evidence->len; i++)
        json_object_array_add(evidence, json_new_text(finding->evidence->pdata[i]));
    json_object_object_add(object, "evidence", evidence);
    json_object_object_add(object, "locations", locations_to_json(finding));
    json_object_object_add(object, "cycle", finding->cycle ? cycle_to_json(finding->cycle) : nullptr);
    json_object_object_add(object, "timeline",
                           timeline_to_json(finding->trace, scenario, finding->last_move));
    return object;
}

static json_object *add_notes(json_object *array, const GPtrArray *notes)
{
    for (guint i = 0; i < notes->len; i++) {
        json_object *object = json_object_new_object();

        json_set_text(object, "kind", ((const Note *)notes->pdata[i])->kind);
        json_set_text(object, "message", ((const Note *)notes->pdata[i])->message);
        json_object_array_add(array, object);
    }
    return array;
}

static json_object *findings_to_json(const CheckReport *report, bool selects_notes)
{
    const GPtrArray *findings = report->verdict->findings->findings;
    json_object *array = json_object_new_array();

    for (guint i = 0; i < findings->len; i++) {
        if (((const Finding *)findings->pdata[i])->is_note == selects_notes)
            json_object_array_add(array, check_json_build_finding(report, findings->pdata[i]));
    }
    return array;
}

static json_object *digests_to_json(GHashTable *digests)
{
    json_object *array = json_object_new_array();
    GHashTableIter iterator;
    gpointer digest = nullptr;

    for (g_hash_table_iter_init(&iterator, digests); g_hash_table_iter_next(&iterator, &digest, nullptr);) {
        g_autofree char *text = g_strdup_printf("%016" G_GSIZE_MODIFIER "x", GPOINTER_TO_SIZE(digest));

        json_object_array_add(array, json_new_text(text));
    }
    return array;
}

void check_json_append(GString *out, const CheckReport *report)
{
    const Verdict *verdict = report->verdict;
    g_autoptr(json_object) object = json_object_new_object();

    json_set_text(object, "scenario", verdict->scenario->title);
    json_set_text(object, "isolation", verdict->isolation ? isolation_get_name(verdict->isolation) : nullptr);
    json_set_text(object, "verdict", check_format_result(check_get_result(verdict)));
    set_bool(object, "complete", !verdict->interruption);
    json_set_text(object, "interruption", verdict->interruption);
    json_object_object_add(object, "preemption_bound",
                           verdict->preemption_bound == NO_PREEMPTION_BOUND
                               ? nullptr
                               : json_object_new_int(verdict->preemption_bound));
    json_set_int(object, "runs", verdict->run_count);
    json_set_int(object, "milliseconds", verdict->duration_us / 1000);
    json_set_int(object, "server_version", verdict->server_version);
    json_object_object_add(object, "findings", findings_to_json(report, false));
    json_object_object_add(object, "notes",
                           add_notes(findings_to_json(report, true), verdict->findings->notes));
    json_object_object_add(object, "scope", add_notes(json_object_new_array(), verdict->scope));
    if (verdict->replayed)
        json_object_object_add(object, "timeline",
                               timeline_to_json(verdict->replayed, verdict->scenario, G_MAXINT));
    if (verdict->outcomes) {
        json_object_object_add(object, "outcomes", digests_to_json(verdict->outcomes));
        json_object_object_add(object, "final_states", digests_to_json(verdict->final_states));
    }
    json_append_line(out, object);
}

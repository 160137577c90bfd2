#include "command/locks/report/locks_report.h"

#include <stdio.h>

#include "command/locks/analysis/cycles.h"
#include "command/locks/snapshot/lock_names.h"
#include "render/cycle_json.h"
#include "render/json_stream.h"

/* Without a limit, the blocker lists of a queue of n waiters would have n*n/2 entries. */
constexpr int MAX_LISTED_BLOCKERS = 25;

typedef struct {
    JsonStream *json;
    const LockAnalysis *analysis;
    char (*pids)[12]; /* formatted pids, cached by backend index */
} ReportWriter;

static void write_seconds(JsonStream *json, const char *key, double seconds)
{
    long milliseconds = (long)(seconds * 1000);
    char text[32];

    snprintf(text, sizeof text, "%ld.%03ld", milliseconds / 1000, milliseconds % 1000);
    json_stream_write_raw(json, key, seconds < 0 ? "null" : text);
}

static void write_pid(const ReportWriter *writer, const char *key, const Backend *backend)
{
    char *text = writer->pids[backend->index];

    if (!*text)
        snprintf(text, sizeof *writer->pids, "%d", backend->pid);
    json_stream_write_raw(writer->json, key, text);
}

static void write_backend_members(const ReportWriter *writer, const Backend *backend)
{
    const Snapshot *snapshot = lock_analysis_get_snapshot(writer->analysis);
    JsonStream *json = writer->json;
    g_autofree char *query = backend_format_query(backend, lock_analysis_shows_values(writer->analysis));

    write_pid(writer, "pid", backend);
    if (backend->gid)
        json_stream_write_text(json, "prepared", backend->gid);
    json_stream_write_text(json, "user", backend->user);
    json_stream_write_text(json, "database", backend->database);
    json_stream_write_text(json, "application", backend->application);
    json_stream_write_text(json, "client", backend->client);
    json_stream_write_text(json, "type", backend->type);
    json_stream_write_text(json, "state", backend->state);
    json_stream_write_text(json, "wait_event", backend->wait_event);
    json_stream_write_text(json, "query", query);
    write_seconds(json, "transaction_seconds",
                  snapshot_get_age_seconds(snapshot, backend->transaction_start_time));
    write_seconds(json, "state_seconds", snapshot_get_age_seconds(snapshot, backend->state_change_time));
    if (backend->worker_count)
        json_stream_write_int(json, "parallel_workers", backend->worker_count);
    if (backend->is_activity_hidden)
        json_stream_write_raw(json, "hidden", "true");
}

static void write_request(const ReportWriter *writer, const char *key, const LockRequest *request,
                          const LockRequest *reported_request)
{
    JsonStream *json = writer->json;
    g_autofree char *description =
        lock_describe(reported_request->lock, lock_analysis_shows_values(writer->analysis));
    g_autofree char *relation = lock_format_relation(reported_request->lock);

    json_stream_open(json, key, '{');
    json_stream_write_text(json, "type", request->lock->type);
    json_stream_write_text(json, "mode", lock_mode_get_name(request->mode));
    json_stream_write_text(json, "object", description);
    json_stream_write_text(json, "relation", relation);
    if (lock_request_get_row_clause(reported_request))
        json_stream_write_text(json, "row_mode", lock_request_get_row_clause(reported_request));
    json_stream_close(json, '}');
}

static void write_root(gpointer data, gpointer user_data)
{
    static const char *const json_literals[] = {
        [TRISTATE_UNKNOWN] = "null", [TRISTATE_NO] = "false", [TRISTATE_YES] = "true"};
    const BlockingTreeNode *node = data;
    const ReportWriter *writer = user_data;

    json_stream_open(writer->json, nullptr, '{');
    write_backend_members(writer, node->backend);
    json_stream_write_int(writer->json, "waiters", node->blocked_count);
    if (node->blocking_request)
        write_request(writer, "holds", node->blocking_request, node->blocking_request);
    json_stream_write_raw(writer->json, "cancel_helps",
                          json_literals[remediation_select(node)->cancel_helps]);
    json_stream_close(writer->json, '}');
}

static void write_waiter(gpointer data, gpointer user_data)
{
    const BlockingTreeNode *node = data;
    const ReportWriter *writer = user_data;
    JsonStream *json = writer->json;
    g_autoptr(GPtrArray) blockers = g_ptr_array_sized_new(MAX_LISTED_BLOCKERS);
    bool is_complete = true;

    json_stream_open(json, nullptr, '{');
    write_backend_members(writer, node->backend);
    write_seconds(json, "wait_seconds", lock_analysis_get_wait_seconds(writer->analysis, node));
    write_request(writer, "lock", node->wait, lock_request_get_reported_request(node->wait));
    if (node->parent)
        write_pid(writer, "parent", node->parent->backend);
    else
        json_stream_write_raw(json, "parent", "null");
    for (guint i = 0; i < node->backend->waits->len; i++)
        is_complete &=
            lock_request_list_blockers(node->backend->waits->pdata[i], MAX_LISTED_BLOCKERS, blockers);
    json_stream_open(json, "blocked_by", '[');
    for (guint i = 0; i < blockers->len; i++)
        write_pid(writer, nullptr, ((LockRequest *)blockers->pdata[i])->backend);
    json_stream_close(json, ']');
    if (!is_complete)
        json_stream_write_raw(json, "blocked_by_more", "true");
    json_stream_close(json, '}');
}

static void write_cycle(gpointer links, gpointer user_data)
{
    const ReportWriter *writer = user_data;
    g_auto(DiagnosedCycle) cycle = cycle_diagnose(links, lock_analysis_shows_values(writer->analysis));
    g_autoptr(json_object) object = json_object_new_object();
    json_object *pids = json_object_new_array();

    for (guint i = 0; i < cycle.edges->len; i++)
        json_object_array_add(pids, json_object_new_int(((WaitEdge *)cycle.edges->pdata[i])->waiter->pid));
    json_object_object_add(object, "pids", pids);
    json_object_object_add(object, "through_queue_order", json_object_new_boolean(cycle_is_soft(links)));
    cycle_json_set_diagnosis(object, cycle.edges, &cycle.diagnosis);
    json_stream_write_value(writer->json, nullptr, object);
}

static void write_action(gpointer data, gpointer writer)
{
    const Action *action = data;
    JsonStream *json = ((ReportWriter *)writer)->json;
    g_autoptr(GPtrArray) statements = action_build_statements(action->nodes);

    json_stream_open(json, nullptr, '{');
    json_stream_write_int(json, "frees", action->unblocked_count);
    json_stream_open(json, "backends", '[');
    for (guint i = 0; i < action->nodes->len; i++) {
        const BlockingTreeNode *node = action->nodes->pdata[i];

        json_stream_open(json, nullptr, '{');
        write_pid(writer, "pid", node->backend);
        json_stream_write_text(json, "method", remediation_get_method_name(remediation_select(node)->method));
        json_stream_write_text(json, "situation", remediation_select(node)->situation);
        json_stream_close(json, '}');
    }
    json_stream_close(json, ']');
    json_stream_open(json, "may_share_row", '[');
    for (guint i = 0; i < action->shared_row_lockers->len; i++)
        write_pid(writer, nullptr, ((BlockingTreeNode *)action->shared_row_lockers->pdata[i])->backend);
    json_stream_close(json, ']');
    json_stream_open(json, "statements", '[');
    for (guint i = 0; i < statements->len; i++)
        json_stream_write_text(json, nullptr, statements->pdata[i]);
    json_stream_close(json, ']');
    json_stream_close(json, '}');
}

/* Writes one array that concatenates the member at `member_offset` of every WaitComponent. */
static void write_component_arrays(ReportWriter *writer, const char *key, gsize member_offset,
                                   GFunc write_element)
{
    const GPtrArray *components = lock_analysis_get_components(writer->analysis);

    json_stream_open(writer->json, key, '[');
    for (guint i = 0; i < components->len; i++)
        g_ptr_array_foreach(G_STRUCT_MEMBER(GPtrArray *, components->pdata[i], member_offset), write_element,
                            writer);
    json_stream_close(writer->json, ']');
}

void locks_report_append_json(GString *out, const LockAnalysis *analysis)
{
    const Snapshot *snapshot = lock_analysis_get_snapshot(analysis);
    g_auto(JsonStream) json = json_stream_new(out);
    g_autofree char *grant =
        snapshot_get_hidden_session_count(snapshot) ? snapshot_build_grant_statement(snapshot) : nullptr;
    ReportWriter writer = {&json, analysis,
                           g_malloc0_n(snapshot_get_backends(snapshot)->len, sizeof *writer.pids)};

    json_stream_open(&json, nullptr, '{');
    json_stream_write_int(&json, "waiters", lock_analysis_get_totals(analysis)->waiter_count);
    write_seconds(&json, "longest_wait_seconds", lock_analysis_get_totals(analysis)->longest_wait_seconds);
    json_stream_write_int(&json, "longest_chain", lock_analysis_get_totals(analysis)->longest_chain);
    json_stream_write_int(&json, "hidden_sessions", snapshot_get_hidden_session_count(snapshot));
    json_stream_write_text(&json, "grant", grant);
    write_component_arrays(&writer, "roots", offsetof(WaitComponent, roots), write_root);
    write_component_arrays(&writer, "cycles", offsetof(WaitComponent, cycles), write_cycle);
    write_component_arrays(&writer, "actions", offsetof(WaitComponent, actions), write_action);
    write_component_arrays(&writer, "waiting", offsetof(WaitComponent, waiters), write_waiter);
    json_stream_close(&json, '}');
    g_string_append_c(out, '\n');
    g_free(writer.pids);
}

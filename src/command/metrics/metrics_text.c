#include "command/metrics/metrics_text.h"

#include <string.h>

#include "base/text.h"

constexpr int MAX_APPLICATION_LABELS = 30;
constexpr int MAX_DATABASE_LABELS = 200;
constexpr GTimeSpan LABEL_RETENTION_US = G_TIME_SPAN_HOUR;
static const char OVERFLOW_LABEL[] = "(other)";

struct Metrics {
    GHashTable *applications; /* label -> gint64: when it last had a waiter */
};

Metrics *metrics_new(void)
{
    Metrics *metrics = g_new0(Metrics, 1);

    metrics->applications = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return metrics;
}

void metrics_free(Metrics *metrics)
{
    g_hash_table_unref(metrics->applications);
    g_free(metrics);
}

static char *escape_label(const char *text)
{
    g_autofree char *printable = text_sanitize(text ? text : "");
    GString *label = g_string_new(printable);

    g_string_replace(label, "\\", "\\\\", 0);
    g_string_replace(label, "\"", "\\\"", 0);
    g_string_replace(label, "\n", "\\n", 0);
    return g_string_free(label, FALSE);
}

static void append_heading(GString *out, const char *name, const char *type, const char *help)
{
    g_string_append_printf(out, "# HELP pgtangle_%s %s\n# TYPE pgtangle_%s %s\n", name, help, name, type);
}

static void append_gauge(GString *out, const char *name, double value, const char *help)
{
    append_heading(out, name, "gauge", help);
    g_string_append_printf(out, "pgtangle_%s %.10g\n", name, value);
}

static int compare_series(gconstpointer a, gconstpointer b, gpointer data G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

/* Series are keyed by their escaped labels, because two names may be equal after escaping. */
static GTree *series_new(void)
{
    return g_tree_new_full(compare_series, nullptr, g_free, nullptr);
}

static void series_add(GTree *series, char *name_and_labels, gsize count)
{
    g_tree_insert(series, name_and_labels,
                  GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_tree_lookup(series, name_and_labels)) + count));
}

static gboolean append_series(gpointer name_and_labels, gpointer count, gpointer out)
{
    g_string_append_printf(out, "pgtangle_%s %zu\n", (char *)name_and_labels, GPOINTER_TO_SIZE(count));
    return FALSE;
}

static void append_deadlocks(GString *out, const PGresult *rows)
{
    g_autoptr(GTree) series = series_new();

    for (int row = 0; row < PQntuples(rows); row++) {
        g_autofree char *database =
            escape_label(row < MAX_DATABASE_LABELS ? query_get_text(rows, row, 0) : OVERFLOW_LABEL);

        series_add(series, g_strdup_printf("deadlocks_total{database=\"%s\"}", database),
                   query_get_int(rows, row, 1));
    }
    append_heading(out, "deadlocks_total", "counter", "Deadlocks that the server has broken.");
    g_tree_foreach(series, append_series, out);
}

static gboolean is_stale(gpointer label G_GNUC_UNUSED, gpointer last_seen_time, gpointer now)
{
    return *(gint64 *)now - *(gint64 *)last_seen_time > LABEL_RETENTION_US;
}

static char *assign_application_label(Metrics *metrics, const char *application, gint64 now)
{
    g_autofree char *label = escape_label(application);

    if (g_hash_table_size(metrics->applications) >= MAX_APPLICATION_LABELS &&
        !g_hash_table_contains(metrics->applications, label))
        return g_strdup(OVERFLOW_LABEL);
    g_hash_table_insert(metrics->applications, g_strdup(label), g_memdup2(&now, sizeof now));
    return g_steal_pointer(&label);
}

static void append_waiters(GString *out, Metrics *metrics, const LockAnalysis *analysis)
{
    g_autoptr(GTree) series = series_new();
    gint64 now = g_get_monotonic_time();

    g_hash_table_foreach_remove(metrics->applications, is_stale, &now);
    for (guint i = 0; i < snapshot_get_backends(lock_analysis_get_snapshot(analysis))->len; i++) {
        const BlockingTreeNode *node = lock_analysis_get_node(analysis, i);

        if (!node->wait)
            continue;

        g_autofree char *application = assign_application_label(metrics, node->backend->application, now);

        series_add(series,
                   g_strdup_printf("lock_waiters{mode=\"%s\",application=\"%s\"}",
                                   lock_mode_get_name(node->wait->mode), application),
                   1);
    }
    append_heading(out, "lock_waiters", "gauge",
                   "Backends that wait for a lock, by its mode and their application.");
    g_tree_foreach(series, append_series, out);
}

static void append_transaction_ages(GString *out, const Snapshot *snapshot)
{
    double max_idle_seconds = -1;
    double max_prepared_seconds = 0;

    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++) {
        const Backend *backend = snapshot_get_backends(snapshot)->pdata[i];

        if (backend->gid)
            max_prepared_seconds =
                MAX(max_prepared_seconds, snapshot_get_age_seconds(snapshot, backend->state_change_time));
        else if (backend_is_idle_in_transaction(backend))
            max_idle_seconds =
                MAX(max_idle_seconds, snapshot_get_age_seconds(snapshot, backend->transaction_start_time
                                                                             ?: backend->state_change_time));
    }
    /* If the role cannot see the state of some sessions, 0 would wrongly state that no transaction is idle,
     * so the metric is omitted. */
    if (max_idle_seconds >= 0 || !snapshot_get_hidden_session_count(snapshot))
        append_gauge(out, "oldest_idle_transaction_seconds", MAX(0, max_idle_seconds),
                     "Age of the oldest transaction whose session is idle.");
    append_gauge(out, "oldest_prepared_transaction_seconds", max_prepared_seconds,
                 "Age of the oldest prepared transaction.");
    append_gauge(out, "hidden_sessions", snapshot_get_hidden_session_count(snapshot),
                 "Sessions whose state the role cannot see without pg_read_all_stats.");
}

void metrics_append(GString *out, Metrics *metrics, const LockAnalysis *analysis, double duration_seconds)
{
    append_gauge(out, "up", analysis != nullptr, "Whether the server answered.");
    append_gauge(out, "scrape_duration_seconds", duration_seconds, "Time taken to read the server.");
    if (!analysis)
        return;
    append_deadlocks(out, snapshot_get_info(lock_analysis_get_snapshot(analysis))->deadlocks);
    append_waiters(out, metrics, analysis);
    append_gauge(out, "waiting_backends", lock_analysis_get_totals(analysis)->waiter_count,
                 "Backends that wait for a lock.");
    append_gauge(out, "longest_wait_seconds", lock_analysis_get_totals(analysis)->longest_wait_seconds,
                 "The longest lock wait in progress.");
    append_gauge(out, "longest_chain", lock_analysis_get_totals(analysis)->longest_chain,
                 "Levels of waiters in the deepest blocking tree.");
    append_transaction_ages(out, lock_analysis_get_snapshot(analysis));
}

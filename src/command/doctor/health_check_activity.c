#include "command/doctor/health_check_activity.h"

#include "base/duration.h"
#include "base/template.h"
#include "base/text.h"
#include "command/locks/analysis/actions.h"

constexpr int MAX_LISTED_TRANSACTIONS = 10;
constexpr int QUERY_COLUMNS = 200;
constexpr int IDLE_THRESHOLD_DIVISOR = 5;

void health_check_deadlocks(GPtrArray *results, const Settings *settings)
{
    const PGresult *rows = settings->deadlocks;

    if (!PQntuples(rows))
        health_results_add(results, "deadlocks", HEALTH_OK, nullptr, nullptr)->summary =
            g_strdup("no deadlocks counted in any database");
    for (int row = 0; row < PQntuples(rows); row++) {
        HealthCheckResult *result = health_results_add(
            results, "deadlocks", HEALTH_WARNING, "deadlocks",
            TEMPLATE_VALUES("commits", query_get_text(rows, row, 2), "since", query_get_text(rows, row, 3)));

        result->database = g_strdup(query_get_text(rows, row, 0));
        result->value = g_strdup(query_get_text(rows, row, 1));
        result->summary =
            g_strdup_printf("%s deadlock%s in database %s", result->value,
                            text_get_plural_suffix(query_get_int(rows, row, 1)), result->database);
        g_ptr_array_add(result->fix, g_strdup("pgtangle logs /var/log/postgresql/*.log"));
    }
}

/* Returns when a client's transaction began or was prepared, or 0 if `backend` has none. */
static double get_transaction_start_time(const Backend *backend)
{
    if (!backend->gid && g_strcmp0(backend->type, "client backend") != 0)
        return 0;
    if (!backend->transaction_start_time && (backend->gid || backend_is_idle_in_transaction(backend)))
        return backend->state_change_time;
    return backend->transaction_start_time;
}

static int compare_transaction_start_times(gconstpointer a, gconstpointer b)
{
    double x = get_transaction_start_time((*(BlockingTreeNode *const *)a)->backend);
    double y = get_transaction_start_time((*(BlockingTreeNode *const *)b)->backend);

    return (x > y) - (x < y);
}

/* pg_dump and pg_restore need long transactions, and their parallel leader is idle in one. */
static bool is_dump_or_restore(const Backend *backend)
{
    return g_strcmp0(backend->application, "pg_dump") == 0 ||
           g_strcmp0(backend->application, "pg_restore") == 0;
}

/* Returns the section of data/live/doctor.txt for work that is long by design and must not be interrupted,
 * or nullptr. */
static const char *get_maintenance_rationale(const BlockingTreeNode *node)
{
    if (node->wait)
        return nullptr;
    if (backend_is_running_concurrent_ddl(node->backend))
        return "old_concurrent_ddl";
    return is_dump_or_restore(node->backend) ? "old_dump" : nullptr;
}

static const char *get_transaction_rationale(const BlockingTreeNode *node)
{
    if (node->backend->gid)
        return "old_prepared";
    if (backend_is_idle_in_transaction(node->backend))
        return "old_idle";
    return node->wait ? "old_waiting" : "old_running";
}

static void add_old_transaction(GPtrArray *results, const LockAnalysis *analysis,
                                const BlockingTreeNode *node)
{
    const Backend *backend = node->backend;
    double age_seconds =
        snapshot_get_age_seconds(lock_analysis_get_snapshot(analysis), get_transaction_start_time(backend));
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    g_autofree char *full_query = backend_format_query(backend, lock_analysis_shows_values(analysis));
    g_autofree char *query = full_query ? text_to_single_line(full_query, QUERY_COLUMNS) : nullptr;
    const char *maintenance_rationale = get_maintenance_rationale(node);
    HealthCheckResult *result =
        health_results_add(results, "old_transactions", maintenance_rationale ? HEALTH_NOTE : HEALTH_WARNING,
                           maintenance_rationale ?: get_transaction_rationale(node),
                           TEMPLATE_VALUES("query", query, "application", backend->application));
    g_autofree char *description = backend->gid ? g_strdup_printf("prepared transaction '%s'", backend->gid)
                                                : g_strdup_printf("pid %d, %s", backend->pid, backend->state);

    result->role = g_strdup(backend->user);
    result->database = g_strdup(backend->database);
    result->summary =
        g_strdup_printf("%s, open for %s, %s@%s", description, duration_format(age_seconds).text,
                        backend->user ?: "", backend->database ?: "");
    g_ptr_array_add(nodes, (gpointer)node);
    if (node->wait)
        g_ptr_array_add(result->fix, g_strdup("pgtangle locks"));
    else if (!maintenance_rationale)
        g_ptr_array_extend_and_steal(result->fix, action_build_statements(nodes));
}

static void add_hidden_sessions(GPtrArray *results, const Snapshot *snapshot)
{
    HealthCheckResult *result =
        health_results_add(results, "old_transactions", HEALTH_UNKNOWN, "hidden",
                           TEMPLATE_VALUES("role", snapshot_get_info(snapshot)->role));

    result->summary = g_strdup_printf("the transactions of %d other session%s are hidden",
                                      snapshot_get_hidden_session_count(snapshot),
                                      text_get_plural_suffix(snapshot_get_hidden_session_count(snapshot)));
    g_ptr_array_add(result->fix, snapshot_build_grant_statement(snapshot));
}

void health_check_transactions(GPtrArray *results, const LockAnalysis *analysis, double age_threshold_seconds)
{
    const Snapshot *snapshot = lock_analysis_get_snapshot(analysis);
    g_autoptr(GPtrArray) old_nodes = g_ptr_array_new();

    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++) {
        const Backend *backend = snapshot_get_backends(snapshot)->pdata[i];
        bool is_idle = backend->gid || backend_is_idle_in_transaction(backend);

        if (snapshot_get_age_seconds(snapshot, get_transaction_start_time(backend)) >=
                age_threshold_seconds ||
            (is_idle && snapshot_get_age_seconds(snapshot, backend->state_change_time) >=
                            age_threshold_seconds / IDLE_THRESHOLD_DIVISOR))
            g_ptr_array_add(old_nodes, lock_analysis_get_node(analysis, i));
    }
    g_ptr_array_sort(old_nodes, compare_transaction_start_times);
    for (guint i = 0; i < MIN(old_nodes->len, MAX_LISTED_TRANSACTIONS); i++) {
        const BlockingTreeNode *node = old_nodes->pdata[i];

        add_old_transaction(results, analysis, node);
    }
    if (old_nodes->len > MAX_LISTED_TRANSACTIONS)
        health_results_add(results, "old_transactions", HEALTH_WARNING, nullptr, nullptr)->summary =
            g_strdup_printf("%u more old transactions", old_nodes->len - MAX_LISTED_TRANSACTIONS);
    if (snapshot_get_hidden_session_count(snapshot))
        add_hidden_sessions(results, snapshot);
    else if (!old_nodes->len)
        health_results_add(results, "old_transactions", HEALTH_OK, nullptr, nullptr)->summary =
            g_strdup_printf("no transaction open for %s, or idle for %s",
                            duration_format(age_threshold_seconds).text,
                            duration_format(age_threshold_seconds / IDLE_THRESHOLD_DIVISOR).text);
}

#include "command/locks/analysis/backend_signal.h"

#include "base/error.h"
#include "sql/quote.h"

/* The virtual transaction id, which every role can read, changes with each transaction. Outside a transaction
 * it is constant, so there state_change must also be unchanged. */
static const char GUARDED_SIGNAL_QUERY[] =
    "SELECT pg_%s_backend(pid) FROM pg_stat_activity WHERE pid = %d"
    " AND coalesce(date_part('epoch', backend_start), 0) = %.17g"
    " AND coalesce(date_part('epoch', xact_start), 0) = %.17g"
    " AND (xact_start IS NOT NULL OR coalesce(date_part('epoch', state_change), 0) = %.17g)"
    " AND EXISTS (SELECT FROM pg_locks WHERE pid = %d AND virtualtransaction = %s)";

char *backend_signal_build_statement(const Backend *backend, RemediationMethod method)
{
    g_assert(method == REMEDIATION_CANCEL || method == REMEDIATION_TERMINATE);

    g_autofree char *virtual_xid = sql_quote_literal(backend->virtual_xid);

    return g_strdup_printf(GUARDED_SIGNAL_QUERY, remediation_get_method_name(method), backend->pid,
                           backend->start_time, backend->transaction_start_time, backend->state_change_time,
                           backend->pid, virtual_xid);
}

bool backend_signal_send(MonitorConnection *connection, const char *statement, GError **error)
{
    g_autoptr(GPtrArray) results = monitor_connection_query(connection, statement, error);

    if (!results)
        return false;
    return (PQntuples(results->pdata[0]) == 1 && query_get_bool(results->pdata[0], 0, 0)) ||
           error_set(error, TANGLE_ERROR_SERVER, nullptr,
                     "it is no longer in the transaction that was shown");
}

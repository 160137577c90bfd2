#include "engine/scheduler/waits.h"

#include "base/resource.h"

#define STATEMENT_NAME "pgtangle_waits"

enum {
    COLUMN_PID,
    COLUMN_LOCK,
    COLUMN_BLOCKERS
};

bool waits_prepare(PGconn *connection, GError **error)
{
    /* An earlier runner may have used the connection. */
    g_autoptr(PGresult) prepared = query_fetch_rows(
        connection, "SELECT FROM pg_catalog.pg_prepared_statements WHERE name = '" STATEMENT_NAME "'", error);

    if (!prepared || PQntuples(prepared) > 0)
        return prepared != nullptr;
    return query_run(connection, error, "PREPARE " STATEMENT_NAME "(int[]) AS %s",
                     resource_get_text("sql/waits.sql"));
}

static bool has_blocker(const Wait *wait, int pid)
{
    for (int i = 0; i < wait->blocker_count; i++) {
        if (wait->blockers[i] == pid)
            return true;
    }
    return false;
}

static bool has_all_blockers(const Wait *wait, const Wait *other)
{
    for (int i = 0; i < other->blocker_count; i++) {
        if (!has_blocker(wait, other->blockers[i]))
            return false;
    }
    return true;
}

bool waits_are_same(const Wait *a, const Wait *b)
{
    return has_all_blockers(a, b) && has_all_blockers(b, a) &&
           (a->blocker_count == 0 || strcmp(a->lock, b->lock) == 0);
}

static void parse_wait(const PGresult *result, int row, Wait *wait)
{
    g_auto(GStrv) pids = g_strsplit(PQgetvalue(result, row, COLUMN_BLOCKERS), " ", -1);

    *wait = (Wait){.pid = wait->pid};
    g_strlcpy(wait->lock, PQgetvalue(result, row, COLUMN_LOCK), sizeof wait->lock);
    for (int i = 0; pids[i] && i < WAITS_MAX_BLOCKERS; i++)
        wait->blockers[wait->blocker_count++] = (int)g_ascii_strtoll(pids[i], nullptr, 10);
}

bool waits_read(PGconn *connection, Wait *waits, int wait_count, GError **error)
{
    g_autoptr(GString) pids = g_string_new("{");

    for (int i = 0; i < wait_count; i++)
        g_string_append_printf(pids, "%s%d", i ? "," : "", waits[i].pid);

    const char *parameter = g_string_append_c(pids, '}')->str;
    bool is_sent = PQsendQueryPrepared(connection, STATEMENT_NAME, 1, &parameter, nullptr, nullptr, 0);
    g_autoptr(PGresult) result =
        query_wait_for_result(connection, is_sent, query_get_default_timeout(), error);

    if (!result)
        return false;
    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        return query_fail(connection, result, error);
    /* The result has a row for every requested process id. */
    for (int row = 0; row < PQntuples(result); row++) {
        for (int i = 0; i < wait_count; i++) {
            if (waits[i].pid == query_get_int(result, row, COLUMN_PID))
                parse_wait(result, row, &waits[i]);
        }
    }
    return true;
}

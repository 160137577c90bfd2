/* PQsetNoticeReceiver returns the previous receiver but not its argument, which is needed to restore it.
 * libpq copies both into each PGresult. Their offset there is found once, by searching a result for a known
 * pair on a PGconn that never connects, so no structure layout is compiled in. */
#include "notice_monitor.h"

#include <pthread.h>
#include <stddef.h>
#include <string.h>

typedef struct {
    PQnoticeReceiver receiver;
    void *argument;
} NoticeHook;

static ptrdiff_t hook_offset = -1; /* of the NoticeHook in a PGresult, or -1 if it was not found */

static void receive_notice(void *data, const PGresult *notice)
{
    NoticeMonitor *monitor = data;
    /* The message is translated, and the warning for a cancelled wait has no SQLSTATE of its own. */
    const char *function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);

    if (function && severity && strcmp(function, "SyncRepWaitForLSN") == 0 &&
        strcmp(severity, "WARNING") == 0)
        monitor->is_standby_wait_interrupted = true;
    monitor->previous_receiver(monitor->previous_argument, notice);
}

static void find_hook_offset(void)
{
    NoticeHook hook = {receive_notice, &hook_offset};
    PGconn *conn = PQconnectStart("invalid"); /* a syntax error, so libpq opens no socket */

    PQsetNoticeReceiver(conn, hook.receiver, hook.argument);
    PGresult *result = PQmakeEmptyPGresult(conn, PGRES_COMMAND_OK);
    const char *match = result ? memmem(result, PQresultMemorySize(result), &hook, sizeof hook) : nullptr;
    if (match)
        hook_offset = match - (const char *)result;
    PQclear(result);
    PQfinish(conn);
}

bool pgt_notice_monitor_start(NoticeMonitor *monitor, PGconn *conn)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    NoticeHook hook = {};

    *monitor = (NoticeMonitor){};
    pthread_once(&once, find_hook_offset);
    PGresult *result = PQmakeEmptyPGresult(conn, PGRES_COMMAND_OK);
    if (result && hook_offset >= 0)
        memcpy(&hook, (const char *)result + hook_offset, sizeof hook);
    PQclear(result);
    /* With nullptr, PQsetNoticeReceiver returns the current receiver and changes nothing. */
    if (!hook.receiver || hook.receiver != PQsetNoticeReceiver(conn, nullptr, nullptr))
        return false;
    monitor->previous_receiver = hook.receiver;
    monitor->previous_argument = hook.argument;
    PQsetNoticeReceiver(conn, receive_notice, monitor);
    return true;
}

void pgt_notice_monitor_stop(const NoticeMonitor *monitor, PGconn *conn)
{
    if (monitor->previous_receiver)
        PQsetNoticeReceiver(conn, monitor->previous_receiver, monitor->previous_argument);
}

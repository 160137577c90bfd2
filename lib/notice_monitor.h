/* Detects that the server stopped waiting for a synchronous standby. It reports this only as a warning, and
 * COMMIT then succeeds. The application's notice receiver still gets every notice. */
#pragma once

#include <libpq-fe.h>

typedef struct {
    PQnoticeReceiver previous_receiver; /* nullptr if the monitor could not be installed */
    void *previous_argument;
    bool is_standby_wait_interrupted;
} NoticeMonitor;

/* Installs `monitor` as the notice receiver of `conn`, and returns false if it cannot. In both cases the
 * caller must call pgt_notice_monitor_stop, and clear the results that it read meanwhile, before `monitor`
 * goes out of scope. */
[[nodiscard]] bool pgt_notice_monitor_start(NoticeMonitor *monitor, PGconn *conn);

/* Restores the application's notice receiver. */
void pgt_notice_monitor_stop(const NoticeMonitor *monitor, PGconn *conn);

/* `locks --watch`. */
#pragma once

#include "command/common/command.h"
#include "pg/connection/monitor_connection.h"

/* Runs the interactive view until the user quits. Returns the exit status for the last refresh. */
ExitStatus watch_run(MonitorConnection *connection, double interval_seconds, bool is_expanded,
                     bool show_values);

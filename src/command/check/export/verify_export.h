/* Runs an exported schedule before it is printed, because the values in its SQL may differ in another run. */
#pragma once

#include "command/check/export/spec_steps.h"

/* Returns true if each step of `spec` has the same waits, error and row count as its source step in `trace`,
 * and the same invariants are violated. Otherwise sets `error` to the first difference. */
[[nodiscard]] bool verify_export(const char *spec, const ExportedSteps *exported_steps, const Trace *trace,
                                 const ServerOptions *server_options, gint64 deadline, GError **error);

/* A further run of the suite: suspends each selected operation before its first statement, and reads its
 * state. */
#pragma once

#include "command/scan/operation.h"

typedef struct Rerun Rerun;

/* Starts the suite. `has_calls` is that of the Inventory. `options` and each ScanOperation of `operations`
 * must outlive the result, which the caller owns. */
[[nodiscard]] Rerun *rerun_start(const SuiteOptions *options, const GPtrArray *operations, bool has_calls,
                                 gint64 deadline, GError **error);

/* Resumes the previous operation, and waits until the suite reaches one that has a Callable. That stays
 * suspended, and its state is set, until the next call. Returns nullptr once the suite has ended. */
ScanOperation *rerun_wait_for_operation(Rerun *rerun);

/* Marks the operations with `function_id` as deferred, so that the suite is not suspended at them. */
void rerun_defer_function(Rerun *rerun, guint64 function_id);

/* Ends the suite, after which every operation has its `statements`, and frees `rerun`. Fails if the suite has
 * made a connection that the confinement refused, or with TANGLE_ERROR_TIMEOUT if it had not ended by itself.
 */
[[nodiscard]] bool rerun_finish(Rerun *rerun, GError **error);

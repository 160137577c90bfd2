/* The first run of the suite: finds the calls that write, and selects the distinct ones. */
#pragma once

#include "command/scan/operation.h"

typedef struct {
    GPtrArray *operations; /* ScanOperation, in the suite's order, but those with `is_early_exit` last */
    bool has_calls;        /* the operations come from hooks; otherwise they are transactions */
    int statement_count;
    int call_count;             /* the candidates for the selection, including repetitions */
    GPtrArray *reset_functions; /* the interned names of those whose calls are migrations or cleanups */
    int exit_status;            /* of the suite */
    char *output;               /* as process_get_output_tail() */
} Inventory;

/* Runs the suite. With `includes_readers`, a call need not write. Fails if it never connects, or has no
 * operation. The caller owns the result. */
[[nodiscard]] Inventory *inventory_record(const SuiteOptions *options, bool includes_readers, gint64 deadline,
                                          GError **error);
void inventory_free(Inventory *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inventory, inventory_free)

/* The reads and writes of a run that can be part of a race, and which reads did not see which writes. */
#pragma once

#include "engine/trace/trace.h"

/* A read-write anti-dependency: `read` did not see `write`, which is another actor's and may affect its
 * result. */
typedef struct {
    const Operation *read;
    const Operation *write;
} AntiDependency;

/* A long run is sampled, so that each array has a bounded length. The trace owns the operations. */
typedef struct {
    GPtrArray *reads; /* Operation, in order */

    /* Operation, in order. A write that the failed step only attempted is represented by the OPERATION_READ
     * of its target rows, or for an insertion by its OPERATION_WRITE_QUERY. */
    GPtrArray *writes;

    GArray *anti_dependencies; /* AntiDependency, in order; the failed transaction's first */
    const Operation *unseen_writes[MAX_ACTORS][MAX_ACTORS]; /* the first, by reader and writer; or nullptr */
    const Operation *last_operations[MAX_ACTORS];
    const Operation *failed_key_request; /* of a step that failed with 23505 or 23P01; else nullptr */

    /* Private. */
    const Step *failure;
    GHashTable *row_requests; /* step and row -> the first lock Operation */
    int (*seen_commits)[MAX_ACTORS];
} History;

/* Only committed transactions are included, and that of the step `failure` unless it is nullptr. */
[[nodiscard]] History *history_new(const Trace *trace, const Step *failure);
void history_free(History *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(History, history_free)

/* `write` is an element of History.writes in these functions. */
bool write_is_committed(const Operation *write);

/* Returns false only if `write` cannot change the result of `read`. */
bool read_overlaps_write(const Operation *read, const Operation *write);

bool history_read_saw_write(const History *history, const Operation *read, const Operation *write);

/* Returns the Moment.position of the latest commit of `writer` from which the read at `read_index` saw a
 * write, or 0 if there is none. */
int history_get_latest_seen_commit(const History *history, guint read_index, int writer);

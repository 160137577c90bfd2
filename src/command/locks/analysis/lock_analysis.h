/* The analysis of a snapshot: its wait components, their roots and cycles, and the recommended actions. */
#pragma once

#include "command/locks/snapshot/snapshot.h"
#include "pg/connection/monitor_connection.h"

/* A backend's node in the blocking tree. A root blocks others and does not wait. If a backend has several
 * blockers, its parent is the one nearest to a root. */
typedef struct BlockingTreeNode {
    const Backend *backend;
    const struct BlockingTreeNode *parent; /* nullptr for a root and for a member of a cycle */
    GPtrArray *children;                 /* BlockingTreeNode, longest wait first; nullptr if there are none */
    const LockRequest *wait;             /* nullptr for a root */
    const LockRequest *blocking_request; /* the first of its granted requests that block others */
    int blocking_lock_count;
    bool holds_advisory_lock; /* one that blocks others */
    bool is_in_cycle;
    int depth;
    int blocked_count; /* of a root: the backends that it blocks, directly or transitively */
} BlockingTreeNode;

typedef struct {
    const LockRequest *wait;
    const LockRequest *blocker; /* a granted or waiting request of the next link's backend */
} CycleLink;

/* Ending the transactions of `nodes` unblocks `unblocked_count` waiters, provided that each unblocked waiter
 * then finishes. */
typedef struct {
    GPtrArray *nodes;
    int unblocked_count;
    GPtrArray *shared_row_lockers; /* BlockingTreeNode that may lock the same rows; the count is then an upper
                                      bound */
} Action;

/* A connected component of the wait graph. */
typedef struct {
    GPtrArray *roots;   /* BlockingTreeNode that block others and do not wait; by blocked_count, descending */
    GPtrArray *cycles;  /* GArray of CycleLink: deadlocks that the server has not yet detected */
    GPtrArray *waiters; /* BlockingTreeNode: members of cycles first, then by depth */
    GPtrArray *actions; /* Action, by unblocked_count, descending */
} WaitComponent;

typedef struct {
    int waiter_count;
    double longest_wait_seconds;
    int longest_chain; /* the greatest depth */
} WaitTotals;

typedef struct LockAnalysis LockAnalysis;

/* Reads a snapshot and analyzes it. Returns nullptr and sets `error` on failure. The caller owns the result.
 */
[[nodiscard]] LockAnalysis *lock_analysis_run(MonitorConnection *connection, bool show_values,
                                              GError **error);
void lock_analysis_free(LockAnalysis *analysis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LockAnalysis, lock_analysis_free)

/* `analysis` owns the results of these getters. */
const Snapshot *lock_analysis_get_snapshot(const LockAnalysis *analysis);
const WaitTotals *lock_analysis_get_totals(const LockAnalysis *analysis);

/* Returns the WaitComponents, largest first. */
const GPtrArray *lock_analysis_get_components(const LockAnalysis *analysis);

/* `backend_index` is the `index` of a Backend of the snapshot. */
BlockingTreeNode *lock_analysis_get_node(const LockAnalysis *analysis, guint backend_index);

/* Returns true if reports show literals and advisory keys (--values). */
bool lock_analysis_shows_values(const LockAnalysis *analysis);

/* Returns how long `node` has waited, or 0 if that is unknown. `node->wait` must be set. */
double lock_analysis_get_wait_seconds(const LockAnalysis *analysis, const BlockingTreeNode *node);

/* The blocking relation of pg_blocking_pids(), as a graph whose size is linear in the number of lock
 * requests.
 *
 * With direct edges, a queue of n conflicting waiters needs n*n/2. Here one vertex represents all holders of
 * a mode. For each waiter, one vertex represents all waiters in its mode up to its position; it depends on
 * that waiter and on the previous such vertex. A wait depends on one vertex of each kind for every mode that
 * it conflicts with.
 *
 * One edge is added to the server's relation: the queue for a row also depends on what its first waiter waits
 * for. If that waiter is cancelled, the next one becomes first and still waits, so the transaction that
 * locked the row blocks the whole queue. */
#pragma once

#include "command/locks/snapshot/snapshot.h"

typedef struct DependencyGraph DependencyGraph;

/* The caller owns the graph, which must not outlive `snapshot`. */
[[nodiscard]] DependencyGraph *dependency_graph_new(const Snapshot *snapshot);
void dependency_graph_free(DependencyGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DependencyGraph, dependency_graph_free)

/* Returns the number of backends that `backend` blocks, directly or transitively. Overwrites the marks. */
int dependency_graph_count_blocked(DependencyGraph *graph, const Backend *backend);

/* Returns the id of the connected component that contains `backend`. */
guint dependency_graph_get_component(DependencyGraph *graph, const Backend *backend);

/* The two traversals below mark backends. The marks accumulate until they are cleared. */
void dependency_graph_clear_marks(DependencyGraph *graph);
bool dependency_graph_is_marked(const DependencyGraph *graph, const Backend *backend);

/* Simulates that `backend` releases all its locks, and that every waiter that is then unblocked does the
 * same. Marks these backends and returns the number unblocked. With `are_waits_granted`, the waits of
 * `backend` also count as finished. */
int dependency_graph_release(DependencyGraph *graph, const Backend *backend, bool are_waits_granted);

/* Visits, breadth first, every unmarked backend that `sources` (Backend) block, directly or transitively.
 * Each is visited once, with the wait through which it was reached. */
typedef void WaiterVisitor(const Backend *blocker, const LockRequest *wait, gpointer data);
void dependency_graph_visit_waiters(DependencyGraph *graph, const GPtrArray *sources, WaiterVisitor *visit,
                                    gpointer data);

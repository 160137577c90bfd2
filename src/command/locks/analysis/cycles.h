/* Finds deadlocks that the server has not yet detected: it checks only after a wait has lasted
 * deadlock_timeout. */
#pragma once

#include "command/locks/analysis/dependency_graph.h"
#include "command/locks/analysis/lock_analysis.h"
#include "waitgraph/cause.h"

/* Returns a maximal set of cycles that share no backend, each a GArray of CycleLink. Overwrites the marks of
 * `graph`. The caller owns the array. */
[[nodiscard]] GPtrArray *cycles_find(const Snapshot *snapshot, DependencyGraph *graph);

/* Returns true if a link of `cycle` is caused only by queue order. The server may then reorder that queue
 * instead of aborting a transaction. */
bool cycle_is_soft(const GArray *cycle);

/* A cycle in the form that the shared deadlock reports take. */
typedef struct {
    WaitGraph *graph;
    GPtrArray *edges; /* WaitEdge, in cycle order; `graph` owns them */
    Diagnosis diagnosis;
} DiagnosedCycle;

/* Classifies `cycle` from its original statements, then prepares them for display as backend_format_query()
 * does. Advisory keys are kept only with `show_values`. The caller must call diagnosed_cycle_clear(). */
[[nodiscard]] DiagnosedCycle cycle_diagnose(const GArray *cycle, bool show_values);
void diagnosed_cycle_clear(DiagnosedCycle *cycle);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DiagnosedCycle, diagnosed_cycle_clear)

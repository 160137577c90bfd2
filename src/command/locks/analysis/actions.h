/* Recommended actions for a wait component, with the number of waiters that each unblocks. */
#pragma once

#include "command/locks/analysis/dependency_graph.h"
#include "command/locks/analysis/lock_analysis.h"

typedef enum : guint8 {
    REMEDIATION_CANCEL,
    REMEDIATION_TERMINATE,
    REMEDIATION_RESOLVE, /* COMMIT PREPARED or ROLLBACK PREPARED */
    REMEDIATION_NONE,    /* no backend on this server should be signalled */
} RemediationMethod;

/* The least disruptive way to make a backend release its locks. */
typedef struct {
    const char *situation; /* the name of its section in data/live/advice.txt */
    RemediationMethod method;
    Tristate cancel_helps; /* pg_cancel_backend() would release its locks */
} Remediation;

/* Returns a static value; equal situations have equal addresses. */
const Remediation *remediation_select(const BlockingTreeNode *node);

/* Returns "cancel", "terminate", "resolve" or "none". */
const char *remediation_get_method_name(RemediationMethod method);

/* Fills `component->actions`. Overwrites the marks of `graph`. */
void actions_plan(WaitComponent *component, const LockAnalysis *analysis, DependencyGraph *graph);

/* Returns the SQL statements that apply the remediations of `nodes` (BlockingTreeNode). The caller owns the
 * array. */
[[nodiscard]] GPtrArray *action_build_statements(const GPtrArray *nodes);

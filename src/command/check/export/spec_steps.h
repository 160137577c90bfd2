/* Converts a trace to steps for isolationtester. It sends each step as one message, and can neither delay the
 * commit of a statement outside a transaction nor roll back by itself. */
#pragma once

#include "engine/search/search.h"
#include "render/timeline.h"

typedef struct {
    int actor;
    char *name;              /* "ana_3", for step 3 of the timeline */
    char *sql;               /* escaped by block_escape_sql */
    const Step *source;      /* nullptr for an added step, such as an implicit ROLLBACK */
    bool waits;              /* it blocks on a lock */
    bool is_deferred_checks; /* only the deferred triggers of `source`, which is a commit */
    bool commits_early;      /* its commit should be delayed, but it cannot run inside BEGIN */
} ExportedStep;

typedef struct {
    GArray *list;                   /* ExportedStep, in the order of the permutation */
    ActorSet actors_in_transaction; /* actors that end inside a transaction, because some actor is stuck */
    ActorSet victims;               /* of deadlocks */
    bool has_unordered_wakeup;      /* after the finding, several waiters wake at once */
} ExportedSteps;

/* Fills `exported_steps`, which must be zeroed and must be cleared afterwards even on failure. Returns false
 * and sets `error` if isolationtester cannot enforce the schedule up to `last_move`. */
[[nodiscard]] bool exported_steps_build(ExportedSteps *exported_steps, const Trace *trace,
                                        const Verdict *verdict, int last_move, GError **error);
void exported_steps_clear(ExportedSteps *exported_steps);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ExportedSteps, exported_steps_clear)

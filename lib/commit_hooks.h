/* The callbacks to run when an attempt ends: actions if it committed, and release functions in every case. */
#pragma once

typedef struct CommitHook CommitHook;
typedef struct HookSavepoint HookSavepoint;

/* Initialize it with {}. */
typedef struct {
    CommitHook *newest; /* all hooks, linked from newest to oldest */
    CommitHook *first_action, *last_action;
    HookSavepoint *savepoints; /* innermost first */
} CommitHooks;

/* Takes ownership of `data`. `action` and `release` may be nullptr. If out of memory, releases `data` and
 * returns false. */
[[nodiscard]] bool pgt_commit_hooks_add(CommitHooks *hooks, void (*action)(void *data), void *data,
                                        void (*release)(void *data));

/* Call these after a successful SAVEPOINT, RELEASE and ROLLBACK TO, so that an action is discarded together
 * with the subtransaction that registered it. The first returns false if out of memory. */
[[nodiscard]] bool pgt_commit_hooks_add_savepoint(CommitHooks *hooks, const char *name);
void pgt_commit_hooks_release_savepoint(CommitHooks *hooks, const char *name);
void pgt_commit_hooks_rollback_to(CommitHooks *hooks, const char *name);

/* Runs the actions in registration order if `is_committed`, then every release function, and empties `hooks`.
 */
void pgt_commit_hooks_run(CommitHooks *hooks, bool is_committed);

#include "commit_hooks.h"

#include <stdlib.h>
#include <string.h>

struct CommitHook {
    CommitHook *previous;
    CommitHook *next_action;
    void (*action)(void *data);
    void (*release)(void *data);
    void *data;
};

struct HookSavepoint {
    HookSavepoint *outer;
    CommitHook *last_action;
    char name[];
};

/* Links `hook` after `last_action`. With nullptr, truncates the action list there. */
static void link_action(CommitHooks *hooks, CommitHook *hook)
{
    *(hooks->last_action ? &hooks->last_action->next_action : &hooks->first_action) = hook;
}

bool pgt_commit_hooks_add(CommitHooks *hooks, void (*action)(void *data), void *data,
                          void (*release)(void *data))
{
    CommitHook *hook = malloc(sizeof *hook);

    if (!hook) {
        if (release)
            release(data);
        return false;
    }
    *hook = (CommitHook){.previous = hooks->newest, .action = action, .release = release, .data = data};
    hooks->newest = hook;
    if (action) {
        link_action(hooks, hook);
        hooks->last_action = hook;
    }
    return true;
}

bool pgt_commit_hooks_add_savepoint(CommitHooks *hooks, const char *name)
{
    size_t size = strlen(name) + 1;
    HookSavepoint *savepoint = malloc(sizeof *savepoint + size);

    if (!savepoint || !pgt_commit_hooks_add(hooks, nullptr, savepoint, free))
        return false;
    savepoint->outer = hooks->savepoints;
    savepoint->last_action = hooks->last_action;
    memcpy(savepoint->name, name, size);
    hooks->savepoints = savepoint;
    return true;
}

/* Returns nullptr for a savepoint that was created by a direct libpq call. */
static HookSavepoint *find_savepoint(const CommitHooks *hooks, const char *name)
{
    HookSavepoint *savepoint = hooks->savepoints;

    while (savepoint && strcmp(savepoint->name, name) != 0)
        savepoint = savepoint->outer;
    return savepoint;
}

void pgt_commit_hooks_release_savepoint(CommitHooks *hooks, const char *name)
{
    HookSavepoint *savepoint = find_savepoint(hooks, name);

    if (savepoint)
        hooks->savepoints = savepoint->outer;
}

void pgt_commit_hooks_rollback_to(CommitHooks *hooks, const char *name)
{
    HookSavepoint *savepoint = find_savepoint(hooks, name);

    if (!savepoint)
        return;
    hooks->savepoints = savepoint;
    hooks->last_action = savepoint->last_action;
    link_action(hooks, nullptr);
}

void pgt_commit_hooks_run(CommitHooks *hooks, bool is_committed)
{
    for (CommitHook *hook = hooks->first_action; is_committed && hook; hook = hook->next_action)
        hook->action(hook->data);
    while (hooks->newest) {
        CommitHook *hook = hooks->newest;

        hooks->newest = hook->previous;
        if (hook->release)
            hook->release(hook->data);
        free(hook);
    }
    *hooks = (CommitHooks){};
}

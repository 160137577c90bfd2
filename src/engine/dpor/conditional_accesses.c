#include "engine/dpor/conditional_accesses.h"

#include "base/hash.h"

struct ConditionalAccesses {
    GHashTable *met_conditions;
    GHashTable *deferred;      /* a condition -> GArray of LateAccess, which own their predicates */
    GHashTable *deferred_keys; /* the hash of each access that has been deferred */
};

ConditionalAccesses *conditional_accesses_new(void)
{
    return g_memdup2(&(ConditionalAccesses){g_hash_table_new(nullptr, nullptr),
                                            g_hash_table_new_full(nullptr, nullptr, nullptr,
                                                                  (GDestroyNotify)g_array_unref),
                                            g_hash_table_new(nullptr, nullptr)},
                     sizeof(ConditionalAccesses));
}

void conditional_accesses_free(ConditionalAccesses *accesses)
{
    g_hash_table_unref(accesses->met_conditions);
    g_hash_table_unref(accesses->deferred);
    g_hash_table_unref(accesses->deferred_keys);
    g_free(accesses);
}

static void clear_late_access(gpointer access)
{
    g_free((gpointer)((LateAccess *)access)->predicate);
}

static void defer_access(ConditionalAccesses *accesses, LateAccess access)
{
    guint64 key = hash_mix(hash_mix(access.condition, access.site), access.hidden_step_id);
    GArray *list = g_hash_table_lookup(accesses->deferred, HASH_KEY(access.condition));

    key = access.predicate ? hash_mix(key, access.predicate->id) : access_hash(key, access.access);
    if (!g_hash_table_add(accesses->deferred_keys, HASH_KEY(key)))
        return;
    if (!list) {
        list = g_array_new(FALSE, FALSE, sizeof(LateAccess));
        g_array_set_clear_func(list, clear_late_access);
        g_hash_table_insert(accesses->deferred, HASH_KEY(access.condition), list);
    }
    access.predicate = access.predicate ? g_memdup2(access.predicate, access.predicate->size) : nullptr;
    g_array_append_val(list, access);
}

void conditional_accesses_add_run(ConditionalAccesses *accesses, const EventSequence *sequence,
                                  LateAccessHandler *handle, void *context)
{
    for (guint i = 0; i < sequence->met_conditions->len; i++) {
        gpointer condition = HASH_KEY(g_array_index(sequence->met_conditions, guint64, i));
        const GArray *list = g_hash_table_lookup(accesses->deferred, condition);

        for (guint j = 0; list && j < list->len; j++)
            handle(context, &g_array_index(list, LateAccess, j));
        g_hash_table_remove(accesses->deferred, condition);
        g_hash_table_add(accesses->met_conditions, condition);
    }
    for (guint i = 0; i < sequence->late_accesses->len; i++) {
        const LateAccess *access = &g_array_index(sequence->late_accesses, LateAccess, i);

        if (!access->condition ||
            g_hash_table_contains(accesses->met_conditions, HASH_KEY(access->condition)))
            handle(context, access);
        else
            defer_access(accesses, *access);
    }
}

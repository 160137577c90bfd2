#include "engine/dpor/dependence_facts.h"

#include <stdlib.h>

#include "base/hash.h"
#include "engine/dpor/conditional_accesses.h"
#include "engine/dpor/predicate_index.h"

/* One block: `accesses`, and after them the pointers to the new row versions and then to the committed ones.
 */
typedef struct {
    Transition transition;
    guint64 planned_site;
    Access *derived_accesses; /* with those that follow from the facts; nullptr if there are none */
    guint32 derived_count;
    int derived_version; /* of the facts for which `derived_accesses` holds */
    guint32 access_count;
    guint32 new_version_count;
    guint32 committed_count;
    Access accesses[];
} StoredTransition;

struct DependenceFacts {
    unsigned disabled_rules;
    int version;
    bool has_opaque_event;
    PredicateIndex *predicates;
    ConditionalAccesses *conditional_accesses;
    GPtrArray *transitions;    /* StoredTransition */
    GHashTable *indexes;       /* the hash of an event -> 1 + its index */
    GHashTable *changes;       /* id -> RowChange */
    GHashTable *late_accesses; /* site -> GArray of Access */
    GHashTable *late_keys;     /* the hash of each site and access in `late_accesses` */
    GArray *buffer;            /* Access */
};

static void stored_transition_free(gpointer data)
{
    g_free(((StoredTransition *)data)->derived_accesses);
    g_free(data);
}

DependenceFacts *dependence_facts_new(unsigned disabled_rules, MatchFunction *match, void *context)
{
    DependenceFacts *facts = g_new(DependenceFacts, 1);

    *facts = (DependenceFacts){
        .disabled_rules = disabled_rules,
        .predicates = predicate_index_new(match, context, !(disabled_rules & 1U << RULE_RECHECK)),
        .conditional_accesses = conditional_accesses_new(),
        .transitions = g_ptr_array_new_with_free_func(stored_transition_free),
        .indexes = g_hash_table_new(nullptr, nullptr),
        .changes = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
        .late_accesses = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_array_unref),
        .late_keys = g_hash_table_new(nullptr, nullptr),
        .buffer = g_array_new(FALSE, FALSE, sizeof(Access))};
    return facts;
}

void dependence_facts_free(DependenceFacts *facts)
{
    predicate_index_free(facts->predicates);
    conditional_accesses_free(facts->conditional_accesses);
    g_ptr_array_unref(facts->transitions);
    g_hash_table_unref(facts->indexes);
    g_hash_table_unref(facts->changes);
    g_hash_table_unref(facts->late_accesses);
    g_hash_table_unref(facts->late_keys);
    g_array_unref(facts->buffer);
    g_free(facts);
}

bool dependence_facts_has_rule(const DependenceFacts *facts, DependenceRule rule)
{
    return !(facts->disabled_rules & 1U << rule);
}

bool dependence_facts_has_opaque_event(const DependenceFacts *facts)
{
    return facts->has_opaque_event;
}

int dependence_facts_get_version(const DependenceFacts *facts)
{
    return facts->version;
}

static void learn_late_access(void *context, const LateAccess *late)
{
    DependenceFacts *facts = context;
    Access access = late->access;
    bool is_new = false;

    if (late->predicate)
        access = (Access){predicate_index_add(facts->predicates, late, &is_new), ACCESS_READ,
                          .rule = RULE_SNAPSHOT};
    if (late->readers && g_hash_table_add(facts->late_keys, HASH_KEY(access_hash(late->site, access)))) {
        if (!g_hash_table_contains(facts->late_accesses, HASH_KEY(late->site)))
            g_hash_table_insert(facts->late_accesses, HASH_KEY(late->site),
                                g_array_new(FALSE, FALSE, sizeof(Access)));
        g_array_append_val(g_hash_table_lookup(facts->late_accesses, HASH_KEY(late->site)), access);
        is_new = true;
    }
    facts->version += is_new;
}

void dependence_facts_learn(DependenceFacts *facts, const EventSequence *sequence)
{
    conditional_accesses_add_run(facts->conditional_accesses, sequence, learn_late_access, facts);
}

static gint compare_accesses(gconstpointer a, gconstpointer b)
{
    const Access *first = a;
    const Access *second = b;

    if (first->object != second->object)
        return first->object < second->object ? -1 : 1;
    return memcmp(&first->type, &second->type, offsetof(Access, padding) - offsetof(Access, type));
}

/* Sorts the buffer, and removes duplicates and the accesses of disabled rules. */
static void normalize_buffer(DependenceFacts *facts)
{
    Access *accesses = (Access *)(void *)facts->buffer->data;
    guint count = 0;

    g_array_sort(facts->buffer, compare_accesses);
    for (guint i = 0; i < facts->buffer->len; i++) {
        if (dependence_facts_has_rule(facts, accesses[i].rule) &&
            (count == 0 || compare_accesses(&accesses[count - 1], &accesses[i]) != 0))
            accesses[count++] = accesses[i];
    }
    g_array_set_size(facts->buffer, count);
}

static const RowChange **get_changes(StoredTransition *stored)
{
    return (const RowChange **)(void *)(stored->accesses + stored->access_count);
}

static const RowChange *intern_change(DependenceFacts *facts, const RowChange *change)
{
    if (!g_hash_table_contains(facts->changes, HASH_KEY(change->id)))
        g_hash_table_insert(facts->changes, HASH_KEY(change->id), g_memdup2(change, change->size));
    return g_hash_table_lookup(facts->changes, HASH_KEY(change->id));
}

static guint64 hash_event(const EventSequence *sequence, const Event *event)
{
    guint64 hash = hash_mix(hash_mix(event->site, event->end.kind << 16 | event->actor << 8 | event->flags),
                            event->new_versions.count);

    hash = hash_mix(hash_mix(hash_mix(hash, event->data_change), event->summary), event->planned_site);
    for (guint32 i = 0; i < event->accesses.count; i++)
        hash = access_hash(hash, g_array_index(sequence->accesses, Access, event->accesses.start + i));
    for (guint32 i = 0; i < event->new_versions.count; i++)
        hash =
            hash_mix(hash, ((const RowChange *)sequence->changes->pdata[event->new_versions.start + i])->id);
    for (guint32 i = 0; i < event->committed_rows.count; i++)
        hash = hash_mix(hash,
                        ((const RowChange *)sequence->changes->pdata[event->committed_rows.start + i])->id);
    return hash;
}

static StoredTransition *store_event(DependenceFacts *facts, const EventSequence *sequence,
                                     const Event *event)
{
    GArray *buffer = g_array_set_size(facts->buffer, 0);
    guint32 new_version_count = event->new_versions.count;
    guint32 committed_count = event->committed_rows.count;

    if (event->accesses.count > 0)
        g_array_append_vals(buffer, &g_array_index(sequence->accesses, Access, event->accesses.start),
                            event->accesses.count);
    normalize_buffer(facts);

    StoredTransition *stored = g_malloc(sizeof *stored + buffer->len * sizeof(Access) +
                                        (new_version_count + committed_count) * sizeof(RowChange *));
    guint8 flags = event->flags & ~(dependence_facts_has_rule(facts, RULE_OPAQUE) ? 0 : EVENT_IS_OPAQUE);

    facts->version += flags & EVENT_IS_OPAQUE && !facts->has_opaque_event;
    facts->has_opaque_event |= flags & EVENT_IS_OPAQUE;
    *stored = (StoredTransition){{event->site, event->step_id, event->canonical_step_id, event->data_change,
                                  event->summary, event->coalesced_count, event->end, event->actor, flags},
                                 .planned_site = event->planned_site,
                                 .derived_version = -1,
                                 .access_count = buffer->len,
                                 .new_version_count = new_version_count,
                                 .committed_count = committed_count};
    for (guint i = 0; i < buffer->len; i++)
        stored->accesses[i] = g_array_index(buffer, Access, i);
    for (guint32 i = 0; i < new_version_count + committed_count; i++)
        get_changes(stored)[i] = intern_change(
            facts, sequence->changes
                       ->pdata[i < new_version_count ? event->new_versions.start + i
                                                     : event->committed_rows.start + i - new_version_count]);
    return stored;
}

guint32 dependence_facts_intern(DependenceFacts *facts, const EventSequence *sequence, const Event *event)
{
    gpointer key = HASH_KEY(hash_event(sequence, event));
    guint32 number = GPOINTER_TO_UINT(g_hash_table_lookup(facts->indexes, key));

    if (number > 0)
        return number - 1;
    g_ptr_array_add(facts->transitions, store_event(facts, sequence, event));
    g_hash_table_insert(facts->indexes, key, GUINT_TO_POINTER(facts->transitions->len));
    return facts->transitions->len - 1;
}

const Transition *dependence_facts_get_transition(const DependenceFacts *facts, guint32 index)
{
    return &((const StoredTransition *)facts->transitions->pdata[index])->transition;
}

static void append_late_accesses(DependenceFacts *facts, guint64 site)
{
    const GArray *late = g_hash_table_lookup(facts->late_accesses, HASH_KEY(site));

    if (late)
        g_array_append_vals(facts->buffer, late->data, late->len);
}

static void derive_accesses(DependenceFacts *facts, StoredTransition *stored)
{
    GArray *buffer = g_array_set_size(facts->buffer, 0);
    const RowChange **changes = get_changes(stored);

    append_late_accesses(facts, stored->transition.site);
    append_late_accesses(facts, stored->planned_site);
    for (guint32 i = 0; i < stored->new_version_count; i++)
        predicate_index_find_ordered_scans(facts->predicates, changes[i], stored->transition.step_id, buffer);
    for (guint32 i = 0; i < stored->committed_count; i++)
        predicate_index_find_readers(facts->predicates, changes[stored->new_version_count + i],
                                     stored->transition.actor, buffer);
    stored->derived_version = facts->version;
    if (buffer->len == 0)
        return;
    g_array_append_vals(buffer, stored->accesses, stored->access_count);
    normalize_buffer(facts);
    g_free(stored->derived_accesses);
    stored->derived_accesses = g_memdup2(buffer->data, buffer->len * sizeof(Access));
    stored->derived_count = buffer->len;
}

const Access *dependence_facts_get_accesses(DependenceFacts *facts, guint32 index, guint *count)
{
    StoredTransition *stored = facts->transitions->pdata[index];

    if (stored->derived_version != facts->version)
        derive_accesses(facts, stored);
    *count = stored->derived_accesses ? stored->derived_count : stored->access_count;
    return stored->derived_accesses ? stored->derived_accesses : stored->accesses;
}

const Access *dependence_facts_find_accesses(DependenceFacts *facts, guint32 index, guint64 object,
                                             guint *count)
{
    guint total_count = 0;
    const Access *accesses = dependence_facts_get_accesses(facts, index, &total_count);
    guint first = 0;

    for (guint end = total_count; first < end;) {
        guint middle = first + (end - first) / 2;

        if (accesses[middle].object < object)
            first = middle + 1;
        else
            end = middle;
    }
    for (*count = 0; first + *count < total_count && accesses[first + *count].object == object;)
        ++*count;
    return accesses + first;
}

static bool has_conflict(DependenceFacts *facts, guint32 index, Access access)
{
    guint count = 0;
    const Access *accesses = dependence_facts_find_accesses(facts, index, access.object, &count);

    for (guint i = 0; i < count; i++) {
        if (accesses_conflict(access, accesses[i]))
            return true;
    }
    return false;
}

bool dependence_facts_are_dependent(DependenceFacts *facts, guint32 first_index, guint32 second_index)
{
    const Transition *first = dependence_facts_get_transition(facts, first_index);
    const Transition *second = dependence_facts_get_transition(facts, second_index);
    guint counts[2];

    if (first->actor == second->actor || (first->flags | second->flags) & EVENT_IS_OPAQUE)
        return true;

    const Access *accesses[2] = {dependence_facts_get_accesses(facts, first_index, &counts[0]),
                                 dependence_facts_get_accesses(facts, second_index, &counts[1])};
    int shorter = counts[1] < counts[0];

    for (guint i = 0; i < counts[shorter]; i++) {
        if (has_conflict(facts, shorter ? first_index : second_index, accesses[shorter][i]))
            return true;
    }
    return false;
}

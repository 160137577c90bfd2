#include "engine/dpor/state_hasher.h"

#include "base/hash.h"

/* What an actor has done since its last summary, which is a hash of its session between transactions. */
typedef struct {
    guint64 history;
    guint64 unseen_changes; /* for each of its reads, the matching commits since the snapshot */
    guint64 order;          /* the position of each of its other accesses among those that conflict with it */
    guint64 epoch;          /* distinguishes its entries in `sums` from those before the summary */
} ActorState;

struct StateHasher {
    DependenceFacts *facts;
    const guint8 *representatives;
    GHashTable *
        sums; /* an object and an epoch -> the weight of its reads; or an object and a type -> its accesses */
    ActorState actors[MAX_ACTORS];
    guint64 data;
    guint64 access_orders;       /* the accesses of the rules that have no hash of values */
    guint64 serializable_orders; /* those of RULE_SERIALIZABLE, while such a transaction is open */
    guint64 serializable_epoch;
    guint64 epoch_count;
    ActorSet serializable_actors;
    ActorSet waiting_actors;
    bool is_unknown;
};

StateHasher *state_hasher_new(DependenceFacts *facts, const guint8 *representatives)
{
    return g_memdup2(&(StateHasher){facts, representatives, .sums = g_hash_table_new(nullptr, nullptr)},
                     sizeof(StateHasher));
}

void state_hasher_free(StateHasher *hasher)
{
    g_hash_table_unref(hasher->sums);
    g_free(hasher);
}

static guint64 create_epoch(StateHasher *hasher)
{
    return hash_mix(0, ++hasher->epoch_count);
}

void state_hasher_reset(StateHasher *hasher)
{
    g_hash_table_remove_all(hasher->sums);
    *hasher = (StateHasher){hasher->facts, hasher->representatives, .sums = hasher->sums};
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        hasher->actors[actor].epoch = create_epoch(hasher);
}

static guint64 get_sum(const StateHasher *hasher, guint64 object, guint64 part)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(hasher->sums, HASH_KEY(hash_mix(object, part))));
}

static void add_to_sum(StateHasher *hasher, guint64 object, guint64 part, guint64 value)
{
    g_hash_table_insert(hasher->sums, HASH_KEY(hash_mix(object, part)),
                        HASH_KEY(get_sum(hasher, object, part) + value));
}

/* A snapshot is the current data minus the commits since it was taken. Each read has an odd weight, and each
 * later matching commit adds weight * data_change to the reader's `unseen_changes`. */
static void add_snapshot_access(StateHasher *hasher, const Transition *transition, Access access)
{
    if (access.type == ACCESS_READ) {
        add_to_sum(hasher, access.object, hasher->actors[transition->actor].epoch,
                   hash_mix(transition->site, access.object) | 1);
        return;
    }
    for (ActorState *actor = hasher->actors; actor < hasher->actors + MAX_ACTORS; actor++) {
        if (dependence_facts_has_rule(hasher->facts, RULE_UNSEEN_CHANGES))
            actor->unseen_changes += get_sum(hasher, access.object, actor->epoch) * transition->data_change;
    }
}

/* The state of such an object is the order of the conflicting accesses to it. */
static void add_ordered_access(StateHasher *hasher, int actor_index, Access access)
{
    ActorState *actor = &hasher->actors[actor_index];
    bool is_serializable = access.rule == RULE_SERIALIZABLE;
    guint64 object = hash_mix(access.object, is_serializable ? hasher->serializable_epoch : 0);

    for (AccessType type = ACCESS_READ; type <= ACCESS_PUBLISH; type++) {
        if (accesses_conflict(access, (Access){access.object, .type = type}))
            actor->order = hash_mix(actor->order, get_sum(hasher, object, type));
    }

    guint64 access_digest = hash_mix(hash_mix(actor->history, actor->order), access_hash(0, access));

    add_to_sum(hasher, object, access.type, access_digest);
    *(is_serializable ? &hasher->serializable_orders : &hasher->access_orders) += access_digest;
    hasher->serializable_actors |= is_serializable ? ACTOR_BIT(actor_index) : 0;
}

/* The server forgets all serializable transactions when the last one ends. */
static void summarize_actor(StateHasher *hasher, const Transition *transition)
{
    hasher->actors[transition->actor] =
        (ActorState){.history = transition->summary, .epoch = create_epoch(hasher)};
    hasher->serializable_actors &= ~ACTOR_BIT(transition->actor);
    if (!hasher->serializable_actors) {
        hasher->serializable_orders = 0;
        hasher->serializable_epoch = create_epoch(hasher);
    }
}

bool state_hasher_add_event(StateHasher *hasher, const RunEvent *event)
{
    const Transition *transition = dependence_facts_get_transition(hasher->facts, event->transition);
    ActorSet actor_bit = ACTOR_BIT(transition->actor);
    guint count = 0;
    const Access *accesses = dependence_facts_get_accesses(hasher->facts, event->transition, &count);
    bool has_effect = transition->summary != 0;

    hasher->is_unknown |= (transition->flags & EVENT_HAS_UNKNOWN_STATE) != 0;
    if (hasher->is_unknown)
        return false;
    hasher->waiting_actors = transition->end.kind == POINT_WAIT ? hasher->waiting_actors | actor_bit
                                                                : hasher->waiting_actors & ~actor_bit;
    hasher->actors[transition->actor].history = event->history;
    hasher->data += transition->data_change;
    for (guint i = 0; i < count; i++) {
        DependenceRule rule = accesses[i].rule;

        has_effect |= accesses[i].type != ACCESS_READ;
        if (rule == RULE_SNAPSHOT)
            add_snapshot_access(hasher, transition, accesses[i]);
        /* Locks and sequence values are in the histories, and the state after a catalog write is unknown. */
        else if (accesses[i].type <= ACCESS_PUBLISH && rule != RULE_SEQUENCE && rule != RULE_CATALOG &&
                 rule != RULE_CYCLE)
            add_ordered_access(hasher, transition->actor, accesses[i]);
    }
    if (transition->summary)
        summarize_actor(hasher, transition);
    return has_effect && !hasher->waiting_actors;
}

StateKey state_hasher_get_key(const StateHasher *hasher, ActorSet marked_actors)
{
    StateKey key = {.hash =
                        hash_mix(hash_mix(hasher->data, hasher->access_orders), hasher->serializable_orders)};
    guint64 hashes[MAX_ACTORS];

    for (int i = 0; i < MAX_ACTORS; i++) {
        const ActorState *actor = &hasher->actors[i];

        hashes[i] = hash_mix(hash_mix(hash_mix(actor->history, actor->unseen_changes), actor->order),
                             hasher->representatives[i]);
        key.hash += hashes[i];
    }
    for (int actor = -1; (actor = g_bit_nth_lsf(marked_actors, actor)) >= 0;) {
        int rank = 0;

        for (int i = 0; i < MAX_ACTORS; i++)
            rank += hashes[i] < hashes[actor];
        /* Actors with equal hashes are interchangeable, so the marked ones get their lowest ranks. */
        while (key.marked_ranks >> rank & 1)
            rank++;
        key.marked_ranks |= 1U << rank;
    }
    return key;
}

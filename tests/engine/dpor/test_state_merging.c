/* Drives the explorer with in-memory transactions, whose states it may merge, and compares its outcomes with
 * those of every interleaving. */
#include "base/hash.h"
#include "engine/dpor/explorer.h"

constexpr int MAX_ACTOR_COUNT = 4;
constexpr int MAX_OPERATIONS = 12;
constexpr int VARIABLE_COUNT = 2;
constexpr guint8 EXCLUSIVE_MODE = 7;
constexpr int NO_PREEMPTION_BOUND = 1000;

typedef enum {
    OPERATION_READ, /* its response is one bit of the value; if that is set, the next operation is skipped */
    OPERATION_LOCK, /* it waits for the variable's lock */
    OPERATION_ADD,  /* the commit adds `amount` to the variable */
    OPERATION_COMMIT, /* it is never skipped */
} OperationKind;

typedef struct {
    OperationKind kind;
    int variable;
    int amount; /* for a read, the mask of the bit */
} Operation;

typedef struct {
    int actor_count;
    guint8 representatives[MAX_ACTORS]; /* for each actor, the first actor with the same script */
    Operation operations[MAX_ACTOR_COUNT][MAX_OPERATIONS]; /* by representative */
    int operation_counts[MAX_ACTOR_COUNT];
} Model;

typedef struct {
    int positions[MAX_ACTOR_COUNT];
    int amounts[MAX_ACTOR_COUNT][VARIABLE_COUNT]; /* not yet committed */
    guint64 response_hashes[MAX_ACTOR_COUNT];     /* of the results of each actor's reads */
    int values[VARIABLE_COUNT];
    int holders[VARIABLE_COUNT]; /* 1 + the actor, or 0 */
} State;

/* Locks are taken in order, so there is no deadlock. */
static void generate_script(GRand *generator, Model *model, int representative, int max_length,
                            bool has_locks)
{
    int *count = &model->operation_counts[representative];

    do {
        int next_lock = has_locks ? 0 : VARIABLE_COUNT;

        for (int i = g_rand_int_range(generator, 1, 4); i > 0; i--) {
            Operation operation = {g_rand_int_range(generator, 0, OPERATION_COMMIT),
                                   g_rand_int_range(generator, 0, VARIABLE_COUNT),
                                   g_rand_int_range(generator, 1, 3)};

            if (operation.kind == OPERATION_LOCK && operation.variable < next_lock)
                operation.kind = OPERATION_ADD;
            next_lock = operation.kind == OPERATION_LOCK ? operation.variable + 1 : next_lock;
            model->operations[representative][(*count)++] = operation;
        }
        model->operations[representative][(*count)++] = (Operation){.kind = OPERATION_COMMIT};
    } while (*count + 2 <= max_length);
}

static Model generate_model(GRand *generator, int actor_count, int max_length, bool has_locks)
{
    Model model = {.actor_count = actor_count, .representatives = {0, 1, 2, 3, 4, 5, 6, 7}};

    for (int actor = 0; actor < actor_count; actor++) {
        if (actor > 0 && g_rand_int_range(generator, 0, 3) == 0)
            model.representatives[actor] = model.representatives[actor - 1];
        else
            generate_script(generator, &model, actor, max_length, has_locks);
    }
    return model;
}

static ActorSet find_enabled_actors(const Model *model, const State *state)
{
    ActorSet enabled = 0;

    for (int actor = 0; actor < model->actor_count; actor++) {
        int representative = model->representatives[actor];
        const Operation *next = &model->operations[representative][state->positions[actor]];

        if (state->positions[actor] < model->operation_counts[representative] &&
            !(next->kind == OPERATION_LOCK && state->holders[next->variable]))
            enabled |= ACTOR_BIT(actor);
    }
    return enabled;
}

static void add_access(GArray *accesses, int variable, AccessType type)
{
    bool is_lock = type >= ACCESS_ACQUIRE;

    g_array_append_vals(accesses,
                        &(Access){1 + variable + is_lock * VARIABLE_COUNT, type, is_lock ? EXCLUSIVE_MODE : 0,
                                  is_lock ? RULE_LOCK : RULE_SNAPSHOT, .is_blocking = type == ACCESS_ACQUIRE},
                        1);
}

static void commit_transaction(State *state, Event *event, GArray *accesses)
{
    for (int variable = 0; variable < VARIABLE_COUNT; variable++) {
        int *amount = &state->amounts[event->actor][variable];

        if (*amount != 0) {
            event->data_change += hash_mix(variable, state->values[variable] + *amount) -
                                  hash_mix(variable, state->values[variable]) + hash_mix(variable, G_MAXINT);
            state->values[variable] += *amount;
            add_access(accesses, variable, ACCESS_PUBLISH);
        }
        if (state->holders[variable] == 1 + event->actor) {
            state->holders[variable] = 0;
            add_access(accesses, variable, ACCESS_RELEASE);
        }
        *amount = 0;
    }
    event->summary = hash_mix(state->response_hashes[event->actor], event->site);
}

/* A read's Event.input omits the value read, so only the hash of its snapshot distinguishes its results. */
static Event execute_operation(const Model *model, State *state, int actor, GArray *accesses)
{
    int representative = model->representatives[actor];
    const Operation *operation = &model->operations[representative][state->positions[actor]++];
    guint64 site = hash_mix(representative, state->positions[actor]);
    Event event = {site,          hash_mix(site, actor), .canonical_step_id = site,
                   .enabler = -1, .actor = actor,        .accesses.start = accesses->len};

    if (operation->kind == OPERATION_READ) {
        bool is_set = state->values[operation->variable] & operation->amount;

        state->response_hashes[actor] = hash_mix(state->response_hashes[actor], is_set);
        state->positions[actor] += is_set && operation[1].kind != OPERATION_COMMIT;
        add_access(accesses, operation->variable, ACCESS_READ);
    } else if (operation->kind == OPERATION_LOCK) {
        state->holders[operation->variable] = 1 + actor;
        add_access(accesses, operation->variable, ACCESS_ACQUIRE);
    } else if (operation->kind == OPERATION_ADD) {
        state->amounts[actor][operation->variable] += operation->amount;
    } else {
        commit_transaction(state, &event, accesses);
    }
    event.accesses.count = accesses->len - event.accesses.start;
    return event;
}

static void add_outcome(const Model *model, const State *state, GHashTable *outcomes)
{
    guint64 hash = hash_bytes(0, (const char *)state->values, sizeof state->values);

    for (int actor = 0; actor < model->actor_count; actor++)
        hash += hash_mix(state->response_hashes[actor], model->representatives[actor]);
    g_hash_table_add(outcomes, HASH_KEY(hash));
}

/* The reference, which shares no code with the explorer. `visited` has the exact arguments of earlier calls.
 */
static void enumerate_outcomes(const Model *model, State state, int running_actor, int bound,
                               GHashTable *visited, GHashTable *outcomes)
{
    ActorSet enabled = find_enabled_actors(model, &state);
    bool is_preemption =
        bound < NO_PREEMPTION_BOUND && running_actor >= 0 && enabled & ACTOR_BIT(running_actor);

    if (!g_hash_table_add(visited, HASH_KEY(hash_bytes(hash_mix(is_preemption ? running_actor : -1, bound),
                                                       (const char *)&state, sizeof state))))
        return;
    if (!enabled)
        add_outcome(model, &state, outcomes);
    for (int actor = -1; (actor = g_bit_nth_lsf(enabled, actor)) >= 0;) {
        g_autoptr(GArray) accesses = g_array_new(FALSE, FALSE, sizeof(Access));
        State next = state;
        int next_bound = bound - (is_preemption && actor != running_actor);

        execute_operation(model, &next, actor, accesses);
        if (next_bound >= 0)
            enumerate_outcomes(model, next, actor, next_bound, visited, outcomes);
    }
}

static guint count_expected_outcomes(const Model *model, int bound)
{
    g_autoptr(GHashTable) visited = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) outcomes = g_hash_table_new(nullptr, nullptr);

    enumerate_outcomes(model, (State){}, -1, bound, visited, outcomes);
    return g_hash_table_size(outcomes);
}

/* Adds to `outcomes`, and returns the number of runs. */
static guint explore_model(const Model *model, ExplorerOptions options, unsigned disabled_rules,
                           GHashTable *outcomes)
{
    DependenceFacts *facts = dependence_facts_new(disabled_rules, nullptr, nullptr);
    Explorer *explorer = explorer_new(facts, options);
    guint run_count = 0;

    for (;; run_count++) {
        g_autoptr(GPtrArray) tasks = explorer_take_tasks(explorer, 1, G_MAXINT64);
        g_autoptr(EventSequence) sequence = event_sequence_new();
        State state = {};

        if (tasks->len == 0)
            break;
        task_rewind(tasks->pdata[0]);
        for (ActorSet enabled; (enabled = find_enabled_actors(model, &state));) {
            Event event = execute_operation(model, &state, task_choose_move(tasks->pdata[0], enabled).actor,
                                            sequence->accesses);

            g_array_append_val(sequence->events, event);
        }
        g_assert_true(task_was_followed(tasks->pdata[0], sequence));
        add_outcome(model, &state, outcomes);
        explorer_add_run(explorer, tasks->pdata[0], sequence);
    }
    explorer_free(explorer);
    dependence_facts_free(facts);
    return run_count;
}

static bool finds_all_outcomes(guint32 seed, unsigned disabled_rules)
{
    g_autoptr(GRand) generator = g_rand_new_with_seed(seed);
    Model model = seed % 8 == 0 ? generate_model(generator, 4, 4, true)
                                : generate_model(generator, 3, (int)(2 + seed % 8), true);
    g_autoptr(GHashTable) outcomes = g_hash_table_new(nullptr, nullptr);

    explore_model(&model, (ExplorerOptions){.representatives = model.representatives}, disabled_rules,
                  outcomes);
    return g_hash_table_size(outcomes) == count_expected_outcomes(&model, NO_PREEMPTION_BOUND);
}

static void test_merging_loses_no_outcome(void)
{
    for (guint32 seed = 0; seed < (g_test_thorough() ? 3000 : 100); seed++) {
        if (!finds_all_outcomes(seed, 0))
            g_test_fail_printf("seed %u loses an outcome", seed);
    }
}

/* `rule` is a soundness condition of state merging: with it disabled, some model must lose an outcome. */
static void test_condition_is_needed(gconstpointer rule)
{
    guint32 seed = 0;

    while (seed < 1000 && finds_all_outcomes(seed, 1U << GPOINTER_TO_INT(rule)))
        seed++;
    g_assert_cmpuint(seed, <, 1000);
}

static void test_bounded_search_has_exactly_the_outcomes_of_its_bound(void)
{
    g_autoptr(GRand) generator = g_rand_new_with_seed(2);

    for (int i = 0; i < (g_test_thorough() ? 2000 : 60); i++) {
        Model model = generate_model(generator, 3, 4, false);
        g_autoptr(GHashTable) outcomes = g_hash_table_new(nullptr, nullptr);

        explore_model(&model,
                      (ExplorerOptions){EXPLORE_PREEMPTIONS, i % 3,
                                        .representatives = i % 2 ? model.representatives : nullptr},
                      0, outcomes);
        g_assert_cmpuint(g_hash_table_size(outcomes), ==, count_expected_outcomes(&model, i % 3));
    }
}

static void test_shards_together_lose_no_outcome(void)
{
    constexpr guint SHARD_COUNT = 3;
    constexpr guint32 FIRST_SEED = 48; /* its search is long enough to be divided */
    int divided_count = 0;

    for (guint32 seed = FIRST_SEED; seed < FIRST_SEED + (g_test_thorough() ? 100 : 1); seed++) {
        g_autoptr(GRand) generator = g_rand_new_with_seed(seed);
        Model model = generate_model(generator, MAX_ACTOR_COUNT, 7, true);
        g_autoptr(GHashTable) outcomes = g_hash_table_new(nullptr, nullptr);
        guint first_shard_outcome_count = 0;

        for (guint index = 0; index < SHARD_COUNT; index++) {
            explore_model(
                &model,
                (ExplorerOptions){.representatives = model.representatives, .shard = {index, SHARD_COUNT}}, 0,
                outcomes);
            first_shard_outcome_count = index == 0 ? g_hash_table_size(outcomes) : first_shard_outcome_count;
        }
        g_assert_cmpuint(g_hash_table_size(outcomes), ==,
                         count_expected_outcomes(&model, NO_PREEMPTION_BOUND));
        divided_count += first_shard_outcome_count < g_hash_table_size(outcomes);
    }
    g_assert_cmpint(divided_count, >, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/merging/loses_no_outcome", test_merging_loses_no_outcome);
    g_test_add_data_func("/merging/needs_later_races", GINT_TO_POINTER(RULE_LATER_RACES),
                         test_condition_is_needed);
    g_test_add_data_func("/merging/needs_unseen_changes", GINT_TO_POINTER(RULE_UNSEEN_CHANGES),
                         test_condition_is_needed);
    g_test_add_func("/merging/bounded_search", test_bounded_search_has_exactly_the_outcomes_of_its_bound);
    g_test_add_func("/merging/shards", test_shards_together_lose_no_outcome);
    return g_test_run();
}

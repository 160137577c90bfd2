/* Drives the explorer with small in-memory programs, whose every operation is one event. */
#include "engine/dpor/explorer.h"

constexpr int ACTOR_COUNT = 3;
constexpr int MAX_OPERATIONS = 4;
constexpr int VARIABLE_COUNT = 3;
constexpr int LOCK_OBJECT = VARIABLE_COUNT;
constexpr guint8 EXCLUSIVE_MODE = 7;

typedef struct {
    Access operations[ACTOR_COUNT][MAX_OPERATIONS];
    int operation_counts[ACTOR_COUNT];
} ModelProgram;

typedef struct {
    int positions[ACTOR_COUNT];
    int variables[VARIABLE_COUNT];
    int read_values[ACTOR_COUNT][MAX_OPERATIONS];
    int is_locked;
} ModelState;

static void add_operation(ModelProgram *program, int actor, AccessType type, int object)
{
    Access access = {.object = object + 1, .type = type, .rule = RULE_SNAPSHOT};

    if (object == LOCK_OBJECT) {
        access.mode = EXCLUSIVE_MODE;
        access.is_blocking = type == ACCESS_ACQUIRE;
        access.rule = access.is_blocking ? RULE_LOCK : RULE_RELEASE;
    }
    program->operations[actor][program->operation_counts[actor]++] = access;
}

static ActorSet find_enabled_actors(const ModelProgram *program, const ModelState *state)
{
    ActorSet enabled = 0;

    for (int actor = 0; actor < ACTOR_COUNT; actor++) {
        int position = state->positions[actor];

        if (position < program->operation_counts[actor] &&
            !(program->operations[actor][position].is_blocking && state->is_locked))
            enabled |= ACTOR_BIT(actor);
    }
    return enabled;
}

static Access execute_operation(const ModelProgram *program, ModelState *state, int actor)
{
    int position = state->positions[actor]++;
    Access access = program->operations[actor][position];

    if (access.type == ACCESS_READ)
        state->read_values[actor][position] = state->variables[access.object - 1];
    else if (access.type == ACCESS_WRITE)
        state->variables[access.object - 1] = (actor * MAX_OPERATIONS) + position + 1;
    else
        state->is_locked = access.type == ACCESS_ACQUIRE;
    return access;
}

static GHashTable *create_outcome_set(void)
{
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, nullptr);
}

/* The reference: it tries every interleaving, and shares no code with the explorer. */
static void enumerate_outcomes(const ModelProgram *program, ModelState state, GHashTable *outcomes)
{
    ActorSet enabled = find_enabled_actors(program, &state);

    if (!enabled)
        g_hash_table_add(outcomes, g_bytes_new(&state, sizeof state));
    for (int actor = 0; actor < ACTOR_COUNT; actor++) {
        ModelState next = state;

        if (enabled & ACTOR_BIT(actor)) {
            execute_operation(program, &next, actor);
            enumerate_outcomes(program, next, outcomes);
        }
    }
}

static EventSequence *run_task(const ModelProgram *program, Task *task, GHashTable *outcomes)
{
    EventSequence *sequence = event_sequence_new();
    ModelState state = {};

    task_rewind(task);
    for (ActorSet enabled; (enabled = find_enabled_actors(program, &state));) {
        guint8 actor = task_choose_move(task, enabled).actor;
        guint64 site = (actor * MAX_OPERATIONS) + state.positions[actor] + 1;
        Event event = {.site = site,
                       .step_id = site,
                       .enabler = -1,
                       .actor = actor,
                       .accesses = {sequence->accesses->len, 1}};
        Access access = execute_operation(program, &state, actor);

        g_array_append_val(sequence->events, event);
        g_array_append_val(sequence->accesses, access);
    }
    g_assert_true(task_was_followed(task, sequence));
    g_hash_table_add(outcomes, g_bytes_new(&state, sizeof state));
    return sequence;
}

/* Asserts that the explorer reaches every outcome, and returns its number of runs. */
static guint explore_program(const ModelProgram *program, ExplorerOptions options)
{
    DependenceFacts *facts = dependence_facts_new(0, nullptr, nullptr);
    Explorer *explorer = explorer_new(facts, options);
    g_autoptr(GHashTable) outcomes = create_outcome_set();
    g_autoptr(GHashTable) expected_outcomes = create_outcome_set();
    guint run_count = 0;

    for (;; run_count++) {
        g_autoptr(GPtrArray) tasks = explorer_take_tasks(explorer, 1, G_MAXINT64);

        if (tasks->len == 0)
            break;

        g_autoptr(EventSequence) sequence = run_task(program, tasks->pdata[0], outcomes);

        explorer_add_run(explorer, tasks->pdata[0], sequence);
    }
    explorer_free(explorer);
    dependence_facts_free(facts);
    enumerate_outcomes(program, (ModelState){}, expected_outcomes);
    g_assert_cmpuint(g_hash_table_size(outcomes), ==, g_hash_table_size(expected_outcomes));
    return run_count;
}

static void test_independent_actors_need_one_run(void)
{
    ModelProgram program = {};

    for (int actor = 0; actor < ACTOR_COUNT; actor++) {
        add_operation(&program, actor, ACCESS_READ, actor);
        add_operation(&program, actor, ACCESS_WRITE, actor);
    }
    g_assert_cmpuint(explore_program(&program, (ExplorerOptions){}), ==, 1);
    /* 6! / (2! 2! 2!) */
    g_assert_cmpuint(explore_program(&program, (ExplorerOptions){.strategy = EXPLORE_EXHAUSTIVE}), ==, 90);
}

static void test_critical_sections_need_one_run_for_each_order(void)
{
    ModelProgram program = {};

    for (int actor = 0; actor < ACTOR_COUNT; actor++) {
        add_operation(&program, actor, ACCESS_ACQUIRE, LOCK_OBJECT);
        add_operation(&program, actor, ACCESS_READ, 0);
        add_operation(&program, actor, ACCESS_WRITE, 0);
        add_operation(&program, actor, ACCESS_RELEASE, LOCK_OBJECT);
    }
    g_assert_cmpuint(explore_program(&program, (ExplorerOptions){}), ==, 6);
}

static void test_random_programs_lose_no_outcome(void)
{
    g_autoptr(GRand) generator = g_rand_new_with_seed(1);

    for (int i = 0; i < 150; i++) {
        ModelProgram program = {};

        for (int actor = 0; actor < ACTOR_COUNT; actor++) {
            int acquire_index = g_rand_int_range(generator, 0, 3);
            int release_index = g_rand_int_range(generator, acquire_index, 3);

            for (int j = 0; j < 2; j++) {
                if (j == acquire_index)
                    add_operation(&program, actor, ACCESS_ACQUIRE, LOCK_OBJECT);
                add_operation(&program, actor, g_rand_boolean(generator) ? ACCESS_READ : ACCESS_WRITE,
                              g_rand_int_range(generator, 0, VARIABLE_COUNT));
                if (acquire_index <= j && j == MIN(release_index, 1))
                    add_operation(&program, actor, ACCESS_RELEASE, LOCK_OBJECT);
            }
        }
        explore_program(&program, (ExplorerOptions){});
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/explorer/independent_actors_need_one_run", test_independent_actors_need_one_run);
    g_test_add_func("/explorer/critical_sections_need_one_run_for_each_order",
                    test_critical_sections_need_one_run_for_each_order);
    g_test_add_func("/explorer/random_programs_lose_no_outcome", test_random_programs_lose_no_outcome);
    return g_test_run();
}

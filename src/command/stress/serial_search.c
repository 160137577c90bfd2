#include "command/stress/serial_search.h"

#include "base/hash.h"
#include "sql/normalize.h"

/* With more iterations, each prefix of an order is run too, and only one of the prefixes that leave equal
 * data is extended. */
constexpr int MAX_UNMERGED_ITERATIONS = 4;
constexpr guint MAX_CACHED_RUNS = 20'000;

/* Two executions often get the same result from a random choice among few values, so more are compared. */
constexpr int RANDOM_CHOICE_REPETITIONS = 20;

/* The amounts by which a repeated run advances each sequence. They are primes, so that a value modulo N
 * changes too. A large shift may overflow a narrow column or a partition's range. */
static const int sequence_shifts[] = {3001, 73, 7};

struct SerialSearch {
    StressContext *context;
    DataMask *mask;
    GHashTable *runs; /* hash of the plan -> StressSerialRun */
    StressSerialRun *first_run;
    GHashTable *stop_statements; /* the ids of the statements that begin a repetition */
    int iteration_counts[MAX_ACTORS];
    int iteration_count;
    bool has_tested_random_choices;
};

static void free_run(gpointer data)
{
    StressSerialRun *run = data;

    trace_unref(run->trace);
    g_clear_pointer(&run->injected_failures, g_array_unref);
    g_free(run);
}

static gint64 get_wall_clock_second(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

static int count_iterations(const StressSerialOrder *order, int actor)
{
    int count = 0;

    for (int i = 0; i < order->length; i++)
        count += order->actors[i] == actor;
    return count;
}

static ActorSet get_complete_actors(const SerialSearch *search, const StressSerialOrder *order)
{
    ActorSet actors = 0;

    for (int actor = 0; actor < search->context->actor_count; actor++)
        actors |= count_iterations(order, actor) == search->iteration_counts[actor] ? ACTOR_BIT(actor) : 0;
    return actors;
}

static gpointer get_cache_key(const StressSerialOrder *order, const GArray *failures)
{
    guint64 seed =
        failures ? hash_bytes(0, failures->data, failures->len * sizeof(StressInjectedFailure)) : 0;

    return HASH_KEY(hash_bytes(seed, (const char *)order->actors, order->length));
}

static StressSerialRun *get_run(SerialSearch *search, const StressSerialOrder *order, GArray *failures,
                                GError **error)
{
    gpointer key = get_cache_key(order, failures);
    StressSerialRun *cached_run = g_hash_table_lookup(search->runs, key);

    if (cached_run)
        return cached_run;

    StressSerialRun run = {.plan = {.order = *order,
                                    .stop_statements = search->stop_statements,
                                    .complete_actors = get_complete_actors(search, order),
                                    .injected_failures = failures},
                           .start_second = get_wall_clock_second(),
                           .mask_version = -1};

    run.trace = round_run_serially(search->context, &run.plan, error);
    if (!run.trace)
        return nullptr;
    run.injected_failures = failures ? g_array_ref(failures) : nullptr;
    cached_run = g_memdup2(&run, sizeof run);
    g_hash_table_insert(search->runs, key, cached_run);
    return cached_run;
}

typedef struct {
    StepId statement_id; /* of its first step */
    guint64 query_hash;  /* of its first query, without the literals if the actor may write */
    bool may_write;
} Transaction;

static bool may_actor_write(const Trace *trace, int actor)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == actor && step->effects & EFFECT_ATTEMPTS_WRITE)
            return true;
    }
    return false;
}

/* Returns the actor's transactions that contain a query or a utility statement. The caller owns the array. */
static GArray *list_transactions(const Trace *trace, int actor, bool ignores_literals)
{
    GArray *transactions = g_array_new(false, false, sizeof(Transaction));
    const Step *first_step = nullptr;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor != actor || !(step->effects & EFFECT_READS))
            continue;
        if (step->first_in_transaction != first_step) {
            g_autofree char *text = ignores_literals ? sql_normalize(step->sql) : g_strdup(step->sql);
            Transaction transaction = {step->first_in_transaction->statement_id, hash_text(0, text), false};

            g_array_append_val(transactions, transaction);
            first_step = step->first_in_transaction;
        }
        if (step->effects & EFFECT_ATTEMPTS_WRITE)
            g_array_index(transactions, Transaction, transactions->len - 1).may_write = true;
    }
    return transactions;
}

/* A repetition begins with a query that also began an earlier transaction. If the actor may write, it must
 * have done so since then. This rule is less strict than that of iterations_find(), which has the server
 * module's observations. */
static void split_into_iterations(SerialSearch *search, const Trace *trace, int actor)
{
    bool is_writer = may_actor_write(trace, actor);
    g_autoptr(GArray) transactions = list_transactions(trace, actor, is_writer);
    guint start = 0;

    for (guint i = 1; i < transactions->len && search->iteration_count < MAX_ORDER_LENGTH; i++) {
        const Transaction *transaction = &g_array_index(transactions, Transaction, i);
        bool may_have_written = !is_writer;
        bool is_repetition = false;

        for (guint j = i; j-- > start && !is_repetition;) {
            const Transaction *earlier = &g_array_index(transactions, Transaction, j);

            may_have_written |= earlier->may_write;
            is_repetition = may_have_written && earlier->query_hash == transaction->query_hash;
        }
        if (is_repetition && g_hash_table_add(search->stop_statements, HASH_KEY(transaction->statement_id))) {
            search->iteration_counts[actor]++;
            search->iteration_count++;
            start = i;
        }
    }
}

static void append_actor(const SerialSearch *search, StressSerialOrder *order, int actor)
{
    for (int i = 0; i < search->iteration_counts[actor]; i++)
        order->actors[order->length++] = actor;
}

SerialSearch *serial_search_new(StressContext *context, DataMask *mask, GError **error)
{
    g_autoptr(SerialSearch) search = g_new(SerialSearch, 1);
    StressSerialOrder order = {};

    *search = (SerialSearch){.context = context,
                             .mask = mask,
                             .runs = g_hash_table_new_full(nullptr, nullptr, nullptr, free_run),
                             .stop_statements = g_hash_table_new(nullptr, nullptr),
                             .iteration_count = context->actor_count};
    for (int actor = 0; actor < context->actor_count; actor++) {
        search->iteration_counts[actor] = 1;
        append_actor(search, &order, actor);
    }

    StressSerialRun *run = get_run(search, &order, nullptr, error);

    if (!run)
        return nullptr;
    g_hash_table_steal_all(search->runs);
    run->plan.order.length = 0;
    for (int actor = 0; actor < context->actor_count; actor++) {
        split_into_iterations(search, run->trace, actor);
        append_actor(search, &run->plan.order, actor);
    }
    g_hash_table_insert(search->runs, get_cache_key(&run->plan.order, nullptr), run);
    search->first_run = run;
    return g_steal_pointer(&search);
}

void serial_search_free(SerialSearch *search)
{
    g_hash_table_unref(search->runs);
    g_hash_table_unref(search->stop_statements);
    g_free(search);
}

static gboolean is_other_run(gpointer, gpointer run, gpointer first_run)
{
    return run != first_run;
}

void serial_search_trim(SerialSearch *search)
{
    if (g_hash_table_size(search->runs) > MAX_CACHED_RUNS)
        g_hash_table_foreach_remove(search->runs, is_other_run, search->first_run);
}

int serial_search_get_iteration_count(const SerialSearch *search)
{
    return search->iteration_count;
}

guint64 serial_search_hash_data(const SerialSearch *search, StressSerialRun *run)
{
    if (run->mask_version != data_mask_get_version(search->mask))
        run->data_hash = data_mask_hash_data(search->mask, run->trace->diff);
    run->mask_version = data_mask_get_version(search->mask);
    return run->data_hash;
}

/* Hashes which statements ran and how they ended, without their rows. */
static guint64 hash_control_flow(const Trace *trace)
{
    guint64 hash = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        hash = hash_text(hash_text(hash_mix(hash, step->id), step->tag), step->failure.sqlstate);
    }
    return hash;
}

static bool repeat_run(SerialSearch *search, StressSerialRun *run, GError **error)
{
    run->start_second = get_wall_clock_second();

    g_autoptr(Trace) trace = round_run_serially(search->context, &run->plan, error);

    if (trace)
        data_mask_add_differences(search->mask, run->trace, trace);
    return trace != nullptr;
}

/* Finds the columns and results that depend on a sequence, whose values a round may allocate in another
 * order. */
static bool repeat_with_shifted_sequences(SerialSearch *search, const StressSerialRun *run, GError **error)
{
    StressSerialPlan plan = run->plan;

    for (gsize i = 0; i < G_N_ELEMENTS(sequence_shifts); i++) {
        plan.sequence_offset = sequence_shifts[i];

        g_autoptr(Trace) trace = round_run_serially(search->context, &plan, error);

        if (!trace)
            return false;
        if (hash_control_flow(trace) == hash_control_flow(run->trace)) {
            data_mask_add_differences(search->mask, run->trace, trace);
            return true;
        }
        /* The scenario may depend on the exact values. Its row counts and results are then not comparable. */
        if (i == G_N_ELEMENTS(sequence_shifts) - 1)
            data_mask_add_column_differences(search->mask, run->trace, trace);
    }
    return true;
}

/* Repeats `run` also if the wall clock's second has changed, because only then does a time that is rounded to
 * seconds differ. */
static bool find_generated_values(SerialSearch *search, StressSerialRun *run, GError **error)
{
    if ((!run->is_repeated || run->start_second != get_wall_clock_second()) &&
        !repeat_run(search, run, error))
        return false;
    if (run->is_repeated)
        return true;
    run->is_repeated = true;
    return repeat_with_shifted_sequences(search, run, error);
}

bool serial_search_extend_mask(SerialSearch *search, const GPtrArray *runs, GError **error)
{
    int version = data_mask_get_version(search->mask);

    for (guint i = 0; i <= runs->len && version == data_mask_get_version(search->mask); i++) {
        if (!find_generated_values(search, i == 0 ? search->first_run : runs->pdata[i - 1], error))
            return false;
    }
    if (search->has_tested_random_choices || version != data_mask_get_version(search->mask))
        return true;
    search->has_tested_random_choices = true;
    for (int i = 0; i < RANDOM_CHOICE_REPETITIONS; i++) {
        if (!repeat_run(search, runs->len > 0 ? runs->pdata[i % runs->len] : search->first_run, error))
            return false;
    }
    return true;
}

/* Returns the iterations of `actors` in the order in which they last committed in `round`. */
static StressSerialOrder get_commit_order(const SerialSearch *search, const Trace *round, ActorSet actors)
{
    int end_events[MAX_ACTORS][MAX_ORDER_LENGTH] = {};
    int indexes[MAX_ACTORS] = {};
    StepId last_stop_statements[MAX_ACTORS] = {};
    StressSerialOrder order = {};

    for (guint i = 0; i < round->steps->len; i++) {
        const Step *step = round->steps->pdata[i];
        int *index = &indexes[step->actor];

        /* Only the first attempt of a retried repetition begins an iteration. */
        if (step->statement_id != last_stop_statements[step->actor] &&
            *index + 1 < search->iteration_counts[step->actor] &&
            g_hash_table_contains(search->stop_statements, HASH_KEY(step->statement_id))) {
            last_stop_statements[step->actor] = step->statement_id;
            ++*index;
        }
        if (step->is_completed)
            end_events[step->actor][*index] = step->last_move;
    }
    for (;;) {
        int next_actor = -1;
        int next_event = G_MAXINT;

        for (int actor = 0; actor < search->context->actor_count; actor++) {
            int index = count_iterations(&order, actor);

            if (actors & ACTOR_BIT(actor) && index < search->iteration_counts[actor] &&
                end_events[actor][index] < next_event) {
                next_actor = actor;
                next_event = end_events[actor][index];
            }
        }
        if (next_actor < 0)
            return order;
        order.actors[order.length++] = next_actor;
    }
}

typedef struct {
    SerialSearch *search;
    const StressSerialQuery *query;
    GHashTable *visited_states; /* nullptr unless orders with equal data are merged */
    StressSerialRun *match;
} Traversal;

/* Tests `order`, and then each order that begins with it. */
static bool visit_order(Traversal *traversal, const StressSerialOrder *order, GError **error)
{
    SerialSearch *search = traversal->search;
    const StressSerialQuery *query = traversal->query;
    ActorSet complete_actors = get_complete_actors(search, order);
    bool is_candidate = !(query->required_actors & ~complete_actors);

    if (is_candidate || traversal->visited_states) {
        StressSerialRun *run = get_run(search, order, query->injected_failures, error);

        if (!run)
            return false;
        traversal->match = is_candidate && query->test(run, query->context) ? run : nullptr;

        guint64 state = serial_search_hash_data(search, run);

        for (int actor = 0; actor < search->context->actor_count; actor++)
            state = hash_mix(state, count_iterations(order, actor));
        if (run->trace->stuck_actors ||
            (traversal->visited_states && !g_hash_table_add(traversal->visited_states, HASH_KEY(state))))
            return true;
    }
    for (int actor = 0; actor < search->context->actor_count && !traversal->match; actor++) {
        StressSerialOrder longer_order = *order;

        if (complete_actors & ACTOR_BIT(actor))
            continue;
        longer_order.actors[longer_order.length++] = actor;
        if (!visit_order(traversal, &longer_order, error))
            return false;
    }
    return true;
}

bool serial_search_find(SerialSearch *search, const StressSerialQuery *query, StressSerialRun **match,
                        GError **error)
{
    StressSerialOrder commit_order =
        get_commit_order(search, query->round, query->required_actors | query->round->writing_actors);

    *match = get_run(search, &commit_order, query->injected_failures, error);
    if (!*match)
        return false;
    if (query->test(*match, query->context))
        return true;

    bool merges_orders = search->iteration_count > MAX_UNMERGED_ITERATIONS && !query->depends_on_results;
    g_autoptr(GHashTable) visited_states = merges_orders ? g_hash_table_new(nullptr, nullptr) : nullptr;
    Traversal traversal = {search, query, visited_states, nullptr};

    /* Generated values that are not masked would make every state distinct. */
    if (merges_orders && !search->first_run->is_repeated) {
        if (!find_generated_values(search, search->first_run, error))
            return false;
        if (query->test(*match, query->context))
            return true;
    }
    if (!visit_order(&traversal, &(StressSerialOrder){}, error))
        return false;
    *match = traversal.match;
    return true;
}

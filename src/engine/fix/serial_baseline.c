#include "engine/fix/serial_baseline.h"

#include "engine/oracle/outcome.h"
#include "engine/oracle/serial_runs.h"
#include "engine/proxy/program_patch.h"

/* With more actors, only the rotations of one order and of its reverse are compared. */
constexpr int MAX_PERMUTED_ACTORS = 4;

typedef struct {
    SerialOrder order;
    TimedRun executions[2]; /* of the original; each trace is nullptr until it is needed */
} BaselineOrder;

struct SerialBaseline {
    const Scenario *original;
    GArray *orders; /* BaselineOrder, the rotations first */
    int run_count;
};

static bool has_rewrite(const GArray *patch)
{
    for (guint i = 0; patch && i < patch->len; i++) {
        if (g_array_index(patch, PatchEntry, i).rewrite)
            return true;
    }
    return false;
}

void variant_select(Runner *runner, Variant variant)
{
    Sandbox *sandbox = runner_get_sandbox(runner);

    /* A service keeps its prepared statements until it is restarted. */
    if (sandbox->program_patch != variant.patch &&
        (has_rewrite(sandbox->program_patch) || has_rewrite(variant.patch)))
        runner_disconnect(runner);
    sandbox->options.scenario = variant.scenario;
    sandbox->program_patch = variant.patch;
}

static void baseline_order_clear(gpointer data)
{
    BaselineOrder *order = data;

    for (size_t i = 0; i < G_N_ELEMENTS(order->executions) && order->executions[i].trace; i++)
        trace_unref((Trace *)order->executions[i].trace);
}

static void add_order(GArray *orders, const SerialOrder *order)
{
    for (guint i = 0; i < orders->len; i++) {
        if (memcmp(g_array_index(orders, BaselineOrder, i).order.actors, order->actors, order->count) == 0)
            return;
    }
    g_array_append_vals(orders, &(BaselineOrder){.order = *order}, 1);
}

static void add_permutations(GArray *orders, SerialOrder order, int fixed_count)
{
    if (fixed_count == order.count)
        add_order(orders, &order);
    for (int i = fixed_count; i < order.count; i++) {
        SerialOrder swapped = order;

        swapped.actors[fixed_count] = order.actors[i];
        swapped.actors[i] = order.actors[fixed_count];
        add_permutations(orders, swapped, fixed_count + 1);
    }
}

SerialBaseline *serial_baseline_new(const Scenario *original)
{
    SerialBaseline *baseline = g_new(SerialBaseline, 1);
    SerialOrder order = {.count = (int)original->actors->len};

    *baseline = (SerialBaseline){original, .orders = g_array_new(FALSE, FALSE, sizeof(BaselineOrder))};
    g_array_set_clear_func(baseline->orders, baseline_order_clear);
    for (int rotation = 0; rotation < 2 * order.count; rotation++) {
        for (int i = 0; i < order.count; i++)
            order.actors[i] = (rotation < order.count ? rotation + i : rotation - i) % order.count;
        add_order(baseline->orders, &order);
    }
    if (order.count <= MAX_PERMUTED_ACTORS)
        add_permutations(baseline->orders, order, 0);
    return baseline;
}

void serial_baseline_free(SerialBaseline *baseline)
{
    g_array_unref(baseline->orders);
    g_free(baseline);
}

int serial_baseline_get_run_count(const SerialBaseline *baseline)
{
    return baseline->run_count;
}

static Move choose_first_enabled(void *context, const SchedulingPoint *point)
{
    const guint8 *actor = ((const SerialOrder *)context)->actors;

    while (!(point->enabled & ACTOR_BIT(*actor)))
        actor++;
    return (Move){.actor = *actor};
}

/* The trace of the result is nullptr after an error. */
static TimedRun run_order(SerialBaseline *baseline, Runner *runner, Variant variant, BaselineOrder *order,
                          RunOptions options, GError **error)
{
    TimedRun run = {.earliest_us = g_get_real_time()};

    options.selection.is_serial = true;
    options.choose = choose_first_enabled;
    options.context = &order->order;
    variant_select(runner, variant);
    baseline->run_count++;
    run.trace = runner_run(runner, &options, error);
    run.latest_us = g_get_real_time();
    return run;
}

GPtrArray *serial_baseline_observe(SerialBaseline *baseline, Runner *runner, Variant variant, GError **error)
{
    g_autoptr(GPtrArray) traces = g_ptr_array_new_with_free_func((GDestroyNotify)trace_unref);
    /* Every run of programs has the labels of its operations, and a run with `records_details` could not
     * replay their recorded protocol messages. */
    RunOptions options = {.records_details = !scenario_has_programs(variant.scenario)};

    for (guint i = 0; i < variant.scenario->actors->len; i++) {
        BaselineOrder *order = &g_array_index(baseline->orders, BaselineOrder, i);
        TimedRun run = run_order(baseline, runner, variant, order, options, error);

        if (!run.trace)
            return nullptr;
        g_ptr_array_add(traces, (Trace *)run.trace);
        if (variant.scenario == baseline->original && !variant.patch && !order->executions[0].trace) {
            order->executions[0] = run;
            trace_ref((Trace *)run.trace);
        }
    }
    return g_steal_pointer(&traces);
}

static bool ensure_execution(SerialBaseline *baseline, Runner *runner, BaselineOrder *order, int index,
                             GError **error)
{
    if (!order->executions[index].trace)
        order->executions[index] = run_order(baseline, runner, (Variant){.scenario = baseline->original},
                                             order, (RunOptions){}, error);
    return order->executions[index].trace != nullptr;
}

/* Returns the next step of `actor` from *index on that uses a table or fails, or nullptr. */
static const Step *get_next_result(const Trace *trace, int actor, guint *index)
{
    while (*index < trace->steps->len) {
        const Step *step = trace->steps->pdata[(*index)++];

        if (step->actor == actor &&
            (step_has_failed(step) || (step->kind == STEP_STATEMENT && !step->is_auxiliary &&
                                       step->effects & (EFFECT_READS | EFFECT_ATTEMPTS_WRITE))))
            return step;
    }
    return nullptr;
}

/* Returns true if the actor gets the same row counts and errors, apart from added statements that succeed. */
static bool has_same_results(const Trace *original, const Trace *changed, int actor)
{
    guint original_index = 0;
    guint changed_index = 0;
    const Step *expected = get_next_result(original, actor, &original_index);

    for (const Step *step; (step = get_next_result(changed, actor, &changed_index));) {
        if (expected && step->row_count == expected->row_count &&
            g_str_equal(step->failure.sqlstate, expected->failure.sqlstate))
            expected = get_next_result(original, actor, &original_index);
        else if (step_has_failed(step))
            return false;
    }
    return !expected && original->process_results[actor].status == changed->process_results[actor].status;
}

static bool is_same_kind(const GeneratedValue *value, const GeneratedValue *other)
{
    return value->actor == other->actor && other->is_used && other->source != SOURCE_SEQUENCE &&
           (value->source == SOURCE_RANDOM) == (other->source == SOURCE_RANDOM);
}

/* An added statement shifts the clock and the random series. Returns the values of `changed`, with each
 * actor's times and random values replaced, in order, by those of `original`. */
static GArray *align_values(const Trace *original, const Trace *changed)
{
    GArray *values = g_array_copy(changed->generated_values);
    guint next_indexes[MAX_ACTORS][2] = {};
    const GeneratedValue *latest[MAX_ACTORS][2] = {};

    for (guint i = 0; i < values->len; i++) {
        GeneratedValue *value = &g_array_index(values, GeneratedValue, i);
        int kind = value->source == SOURCE_RANDOM;

        if (!is_same_kind(value, value))
            continue;
        for (guint *next = &next_indexes[value->actor][kind]; *next < original->generated_values->len;) {
            const GeneratedValue *other =
                &g_array_index(original->generated_values, GeneratedValue, (*next)++);

            if (is_same_kind(value, other)) {
                latest[value->actor][kind] = other;
                break;
            }
        }
        value->value = latest[value->actor][kind] ? latest[value->actor][kind]->value : value->value;
    }
    for (guint i = values->len; i-- > 0;) {
        if (g_array_index(values, GeneratedValue, i).source == SOURCE_SEQUENCE)
            g_array_remove_index(values, i);
    }
    return values;
}

typedef struct {
    SerialBaseline *baseline;
    Runner *runner;
    Runner *variant_runner;
    Variant variant;
} Comparison;

/* Compares the data of a run whose generated values differ from the original's. */
static bool compare_aligned(const Comparison *comparison, BaselineOrder *order, const Trace *changed,
                            bool *is_equal, GError **error)
{
    const Trace *original = order->executions[0].trace;
    g_autoptr(GArray) values = align_values(original, changed);
    TimedRun run = run_order(comparison->baseline, comparison->variant_runner, comparison->variant, order,
                             (RunOptions){.replayed_values = values}, error);
    g_autoptr(Trace) aligned = (Trace *)run.trace;

    if (!aligned)
        return false;
    *is_equal = outcome_hash_effects(aligned) == outcome_hash_effects(original);
    if (*is_equal)
        return true;
    /* A second execution shows the values that the engine does not control. */
    if (!ensure_execution(comparison->baseline, comparison->runner, order, 1, error))
        return false;

    OutcomeNormalizer *normalizer =
        outcome_normalizer_new(order->executions, G_N_ELEMENTS(order->executions));
    g_autoptr(GPtrArray) differing_tables = outcome_normalizer_compare(normalizer, &run);

    outcome_normalizer_free(normalizer);
    *is_equal = differing_tables->len == 0;
    return true;
}

static bool compare_order(const Comparison *comparison, BaselineOrder *order, bool *is_equal, GError **error)
{
    const Scenario *scenario = comparison->variant.scenario;

    if (!ensure_execution(comparison->baseline, comparison->runner, order, 0, error))
        return false;

    const Trace *original = order->executions[0].trace;

    /* An order that never ends has no result to keep. */
    if (original->stuck_actors)
        return true;

    g_autoptr(Trace) changed = (Trace *)run_order(comparison->baseline, comparison->variant_runner,
                                                  comparison->variant, order, (RunOptions){}, error)
                                   .trace;

    if (!changed)
        return false;
    *is_equal = !changed->stuck_actors && changed->notifications->len == original->notifications->len;
    for (int actor = 0; actor < (int)scenario->actors->len; actor++)
        *is_equal &= has_same_results(original, changed, actor);
    if (!*is_equal || outcome_hash_effects(changed) == outcome_hash_effects(original))
        return true;
    /* Programs write their own times and tokens, and the proxy changes no statement's values. */
    if (scenario_has_programs(scenario) && scenario == comparison->baseline->original) {
        *is_equal = outcome_has_same_row_counts(original, changed);
        return true;
    }
    return compare_aligned(comparison, order, changed, is_equal, error);
}

bool serial_baseline_compare(SerialBaseline *baseline, Runner *runner, Runner *variant_runner,
                             Variant variant, bool is_complete, bool *is_equal, GError **error)
{
    Comparison comparison = {baseline, runner, variant_runner, variant};

    *is_equal = true;
    for (guint i = is_complete; *is_equal && i < (is_complete ? baseline->orders->len : 1); i++) {
        if (!compare_order(&comparison, &g_array_index(baseline->orders, BaselineOrder, i), is_equal, error))
            return false;
    }
    return true;
}

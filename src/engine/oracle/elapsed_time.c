/* Tests whether a run depends on how much time passes between its statements. See "Elapsed time" in
 * README.md. */
#include "base/hash.h"
#include "engine/oracle/oracle_private.h"
#include "engine/scheduler/schedule.h"

/* A slow run takes this long on the logical clock, so at most one of two consecutive ones spans a second
 * boundary. */
constexpr int SLOW_RUN_DURATION_MS = 400;
constexpr int MIN_SLOW_TICK_MS = 2;

/* Returns the number of timestamps that the run generated, or 0 if it used fewer than two of them. */
static int count_clock_ticks(const Trace *trace)
{
    int tick_count = 0;
    int used_count = 0;

    for (guint i = 0; i < trace->generated_values->len; i++) {
        const GeneratedValue *value = &g_array_index(trace->generated_values, GeneratedValue, i);

        tick_count += value->source == SOURCE_STATEMENT_TIME || value->source == SOURCE_CLOCK_TIME;
        used_count += value->is_used && generated_value_is_time(value);
    }
    return used_count < 2 ? 0 : MAX(tick_count, 1);
}

/* Hashes which statements ran, how they ended, how many rows they wrote, and which invariants hold. */
static guint64 hash_control_flow(const Trace *trace)
{
    guint64 sum = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        sum += hash_text(hash_text(step->identity, step->tag), step->failure.sqlstate);
    }
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->kind == OPERATION_WRITE)
            sum += hash_mix(operation->step->identity, operation->relation);
    }
    for (guint i = 0; i < trace->invariants->len; i++)
        sum += hash_mix(i, g_array_index(trace->invariants, InvariantResult, i).holds);
    return sum;
}

static Trace *repeat_run(Oracle *oracle, const Trace *trace, ClockSkew skew, GError **error)
{
    g_auto(ScheduleReplayer) replayer = {};
    RunOptions options = schedule_replayer_init(
        &replayer, &(Schedule){trace->moves, -1, .faults = trace->faults}, oracle->scenario);

    options.clock_skew = skew;
    return runner_run(oracle->runner, &options, error);
}

bool oracle_test_elapsed_time(Oracle *oracle, Trace *trace, GError **error)
{
    trace->required_tracking.has_clock_ticks =
        oracle->slow_tick_ms > 0 || runner_get_sandbox(oracle->runner)->options.values.tick_ms > 0;
    if (trace->required_tracking.has_clock_ticks ||
        runner_get_sandbox(oracle->runner)->options.values.rollover.period ||
        scenario_has_programs(oracle->scenario) || findings_count_failing(oracle->findings) > 0)
        return true;

    int tick_count = count_clock_ticks(trace);
    guint64 control_flow = tick_count > 0 ? hash_control_flow(trace) : 0;

    if (tick_count == 0 ||
        (!g_hash_table_add(oracle->tested_control_flows, HASH_KEY(control_flow)) && !trace->uses_durations))
        return true;

    int tick_ms = CLAMP(SLOW_RUN_DURATION_MS / tick_count, MIN_SLOW_TICK_MS, MAX_TICK_MS);
    /* The last two skews distinguish a dependence on a duration from one on the time of day. */
    const ClockSkew skews[] = {{0, tick_ms}, {tick_ms * tick_count, 0}, {tick_ms * tick_count, tick_ms}};

    for (size_t i = 0; i < G_N_ELEMENTS(skews); i++) {
        g_autoptr(Trace) repetition = repeat_run(oracle, trace, skews[i], error);

        if (!repetition)
            return false;
        if ((hash_control_flow(repetition) == control_flow) == (skews[i].tick_ms > 0))
            return true;
    }
    oracle->slow_tick_ms = tick_ms;
    trace->required_tracking.has_clock_ticks = true;
    return true;
}

int oracle_get_slow_tick_ms(const Oracle *oracle)
{
    return oracle->slow_tick_ms;
}

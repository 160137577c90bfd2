#include "engine/search/random_seeds.h"

#include "base/hash.h"
#include "engine/scheduler/schedule.h"
#include "engine/search/random_tests.h"
#include "engine/search/run_features.h"
#include "engine/search/written_values.h"

constexpr guint MAX_SAMPLED_SCHEDULES = 6;

/* The later schedules get at most SAMPLE_COUNT_FOR_NUMBERS samples. */
constexpr guint FULLY_SAMPLED_SCHEDULES = 2;

/* The sampling of a schedule ends after this many consecutive seeds without a new feature, if the module
 * cannot follow a value. UUIDs and tokens that no known function turns into a number rarely select a branch,
 * so they get fewer. */
constexpr guint SAMPLE_COUNT_FOR_NUMBERS = 256;
constexpr guint SAMPLE_COUNT_FOR_TOKENS = 64;

/* One of N choices gets this many samples on average, if it depends on several draws or on a hash. */
constexpr guint SAMPLES_PER_CHOICE = 4;

/* The range of the sizes of a block of stratified seeds. */
constexpr guint MIN_BLOCK_SIZE = 16;
constexpr guint MAX_BLOCK_SIZE = STRATIFIED_SEED_LIMIT / 2;

/* A run counts as one more sample for each multiple of this in its steps and operations. */
constexpr guint OPERATIONS_PER_SAMPLE = 64;

/* A block may cost this many samples for each of its seeds. */
constexpr guint MAX_BLOCK_COST_FACTOR = 4;

constexpr guint32 MAX_SAMPLED_SEED = 16'384;
constexpr guint MAX_PROBE_COUNT = 1024;

/* A column with at most this many further values counts as a branch, such as the arms of a CASE. */
constexpr guint MAX_BRANCH_VALUE_COUNT = 3;

/* A run that should reverse one comparison. */
typedef struct {
    Schedule schedule;
    RandomSeeds seeds;
} Probe;

/* Seeds that have given a new feature. */
typedef struct {
    RandomSeeds seeds;
    ActorSet branching_actors;
} Sample;

struct SeedSampler {
    int permutation;
    bool skips_tokens;
    GHashTable *features; /* see run_features.h; it also has the results of comparisons, and the probes */
    WrittenValues *written_values;
    GArray *schedules;      /* Schedule, of the first runs that had a new feature */
    GArray *probes;         /* Probe */
    GArray *samples;        /* Sample */
    ActorSet random_actors; /* those that have generated a random value */
    guint block_size;       /* the stratified seeds that give each rounded draw each of its values */
    guint sample_count;     /* for the values that the module cannot follow */
};

static void clear_probe(gpointer probe)
{
    schedule_clear(&((Probe *)probe)->schedule);
}

SeedSampler *seed_sampler_new(int permutation, bool skips_tokens)
{
    SeedSampler *sampler = g_new(SeedSampler, 1);

    *sampler = (SeedSampler){.permutation = permutation,
                             .skips_tokens = skips_tokens,
                             .features = g_hash_table_new(nullptr, nullptr),
                             .written_values = written_values_new(),
                             .schedules = g_array_new(FALSE, FALSE, sizeof(Schedule)),
                             .probes = g_array_new(FALSE, FALSE, sizeof(Probe)),
                             .samples = g_array_new(FALSE, FALSE, sizeof(Sample))};
    g_array_set_clear_func(sampler->schedules, (GDestroyNotify)schedule_clear);
    g_array_set_clear_func(sampler->probes, clear_probe);
    return sampler;
}

void seed_sampler_free(SeedSampler *sampler)
{
    g_hash_table_unref(sampler->features);
    written_values_free(sampler->written_values);
    g_array_unref(sampler->schedules);
    g_array_unref(sampler->probes);
    g_array_unref(sampler->samples);
    g_free(sampler);
}

/* Returns true if a scan has a condition other than an equality on a table into which an actor with random
 * values inserts. Only such a condition can depend on the value of a UUID or a token. */
static bool has_range_scan_of_random_rows(const SeedSampler *sampler, const Trace *trace)
{
    RelationSet relations = {};

    for (int pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < trace->operations->len; i++) {
            const Operation *operation = trace->operations->pdata[i];

            if (pass == 0 && operation->kind == OPERATION_WRITE &&
                !operation->write.change->has_version[VERSION_OLD] &&
                sampler->random_actors & ACTOR_BIT(operation->step->actor))
                relation_set_add(&relations, operation->relation);
            if (pass == 1 && operation->kind == OPERATION_READ &&
                relation_set_contains(&relations, operation->relation) &&
                predicate_get_condition_columns(operation->read.predicate) &
                    ~predicate_get_compared_columns(operation->read.predicate))
                return true;
        }
    }
    return false;
}

/* Raises the numbers of samples to those that the run's uses of random values need. */
static void update_sample_counts(SeedSampler *sampler, const RandomUses *uses)
{
    double max_value_count = 0;
    double combination_count = 1;
    guint unfollowed_count = uses->draw_count - MIN(uses->draw_count, MAX_RANDOM_DRAWS);

    for (guint i = 0; i < MIN(uses->draw_count, MAX_RANDOM_DRAWS); i++) {
        const RandomDraw *draw = &uses->draws[i];
        bool is_enumerated = draw->value_count > 0 && draw->value_count <= MAX_BLOCK_SIZE;
        bool is_followed = is_enumerated || (draw->is_compared && draw->value_count == 0);

        unfollowed_count += !draw->is_delay && !(is_followed && draw->has_single_use);
        if (is_enumerated && !draw->is_delay) {
            max_value_count = MAX(max_value_count, draw->value_count);
            combination_count *=
                combination_count > 1 ? SAMPLES_PER_CHOICE * draw->value_count : draw->value_count;
        }
    }

    double block_size = MAX(max_value_count, MIN(combination_count, SAMPLE_COUNT_FOR_NUMBERS));
    guint choice_count = uses->max_modulus <= MAX_BLOCK_SIZE / 2 ? 2 * uses->max_modulus : 0;
    guint sample_count = unfollowed_count > 0 || uses->has_untracked_numbers
                             ? MAX(SAMPLE_COUNT_FOR_NUMBERS, SAMPLES_PER_CHOICE * choice_count)
                         : uses->has_tokens && !sampler->skips_tokens ? SAMPLE_COUNT_FOR_TOKENS
                                                                      : 0;

    /* Each draw of an ORDER BY is then nearly certain to be the lowest once. */
    block_size = MAX(block_size, SAMPLES_PER_CHOICE * MIN(unfollowed_count, SAMPLE_COUNT_FOR_NUMBERS));
    while (uses->draw_count > 0 && sampler->block_size < block_size)
        sampler->block_size = MAX(2 * sampler->block_size, MIN_BLOCK_SIZE);
    sampler->sample_count = MAX(sampler->sample_count, sample_count);
}

static Schedule copy_schedule(const SeedSampler *sampler, const Trace *trace)
{
    return (Schedule){g_array_copy(trace->moves), sampler->permutation, .faults = trace->faults};
}

/* Returns the actors whose draws have given a comparison a new result. */
static ActorSet add_test_results(SeedSampler *sampler, const RandomUses *uses)
{
    ActorSet actors = 0;

    for (guint i = 0; i < uses->test_count; i++) {
        if (g_hash_table_add(sampler->features,
                             HASH_KEY(hash_mix(random_test_hash_context(uses, i), uses->tests[i].result))))
            actors |= ACTOR_BIT(uses->draws[uses->tests[i].draw_index].actor);
    }
    return actors;
}

/* Returns true if a draw with few values has a new one. For `scanning_actors`, every enumerated draw counts.
 */
static bool add_rounded_values(SeedSampler *sampler, const RandomUses *uses, ActorSet scanning_actors)
{
    bool has_new_feature = false;

    for (guint i = 0; uses && i < MIN(uses->draw_count, MAX_RANDOM_DRAWS); i++) {
        const RandomDraw *draw = &uses->draws[i];
        bool may_select_rows = scanning_actors & ACTOR_BIT(draw->actor) && !draw->is_delay;

        if (draw->value_count > 0 &&
            draw->value_count <= (may_select_rows ? MAX_BLOCK_SIZE : MAX_ENUMERATED_VALUE_COUNT))
            has_new_feature |= g_hash_table_add(
                sampler->features,
                HASH_KEY(hash_bytes(draw->key, (const char *)&draw->rounded_value, sizeof(double))));
    }
    return has_new_feature;
}

/* Plans a probe for each new comparison of `trace`, which has run with `seeds`. */
static void plan_probes(SeedSampler *sampler, const Trace *trace, RandomSeeds seeds)
{
    const RandomUses *uses = trace->random_uses;

    for (guint i = 0; i < uses->test_count && sampler->probes->len < MAX_PROBE_COUNT; i++) {
        const RandomTest *test = &uses->tests[i];
        const RandomDraw *draw = &uses->draws[test->draw_index];
        guint64 feature = hash_bytes(hash_mix(random_test_hash_context(uses, i), draw->key),
                                     (const char *)(double[]){test->start, test->end}, 2 * sizeof(double));
        Probe probe = {.seeds = seeds};

        if (!g_hash_table_add(sampler->features, HASH_KEY(feature)))
            continue;
        probe.seeds.by_actor[draw->actor] = random_test_find_reversing_seed(uses, i);
        if (probe.seeds.by_actor[draw->actor] == 0)
            continue;
        probe.schedule = copy_schedule(sampler, trace);
        g_array_append_val(sampler->probes, probe);
    }
}

static void add_random_actors(SeedSampler *sampler, const Trace *trace)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        sampler->random_actors |= step->effects & EFFECT_USES_RANDOM ? ACTOR_BIT(step->actor) : 0;
    }
}

void seed_sampler_add_run(SeedSampler *sampler, const Trace *trace)
{
    if (!trace->random_uses)
        return;

    bool has_new_feature = features_add_branches(sampler->features, trace) != 0;

    add_random_actors(sampler, trace);
    update_sample_counts(sampler, trace->random_uses);
    add_test_results(sampler, trace->random_uses);
    add_rounded_values(sampler, trace->random_uses, features_add_contended_scans(sampler->features, trace));
    plan_probes(sampler, trace, (RandomSeeds){});
    has_new_feature |= features_add_conflicts(sampler->features, trace);
    has_new_feature |= features_add_row_counts(sampler->features, trace, 0) != 0 &&
                       (trace->coverage_gaps & GAP_RANDOM || has_range_scan_of_random_rows(sampler, trace));
    if (!has_new_feature || sampler->schedules->len == MAX_SAMPLED_SCHEDULES)
        return;
    written_values_add_run(sampler->written_values, trace, 0);
    features_add_row_counts(sampler->features, trace, sampler->schedules->len + 1);
    g_array_append_vals(sampler->schedules, (Schedule[]){copy_schedule(sampler, trace)}, 1);
}

static RandomSeeds replace_seeds(RandomSeeds seeds, ActorSet actors, guint32 seed)
{
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        seeds.by_actor[actor] = actors & ACTOR_BIT(actor) ? seed : seeds.by_actor[actor];
    return seeds;
}

static Trace *run_with_seeds(Runner *runner, const Schedule *schedule, RandomSeeds seeds, GError **error)
{
    SandboxOptions *sandbox_options = &runner_get_sandbox(runner)->options;
    g_auto(ScheduleReplayer) replayer = {};
    RunOptions options = schedule_replayer_init(&replayer, schedule, sandbox_options->scenario);

    sandbox_options->values.random_seeds = seeds;

    Trace *trace = runner_run(runner, &options, error);

    sandbox_options->values.random_seeds = (RandomSeeds){};
    return trace;
}

/* Adds `sample` if it has branching actors, or if `trace` has a new feature. Returns true if it did.
 * `schedule_number` is 1 + the index of a sampled schedule, or 0. */
static bool examine_sample(SeedSampler *sampler, const Trace *trace, Sample sample, guint schedule_number)
{
    sample.branching_actors |= features_add_branches(sampler->features, trace) |
                               features_add_row_counts(sampler->features, trace, schedule_number);

    bool has_new_value = add_rounded_values(sampler, trace->random_uses,
                                            features_add_contended_scans(sampler->features, trace));

    if (!features_add_conflicts(sampler->features, trace) && !sample.branching_actors && !has_new_value)
        return false;
    g_array_append_val(sampler->samples, sample);
    if (trace->random_uses) {
        add_random_actors(sampler, trace);
        update_sample_counts(sampler, trace->random_uses);
        add_test_results(sampler, trace->random_uses);
        plan_probes(sampler, trace, sample.seeds);
    }
    return true;
}

static guint limit_sample_count(guint count, guint schedule_index)
{
    return schedule_index < FULLY_SAMPLED_SCHEDULES ? count : MIN(count, SAMPLE_COUNT_FOR_NUMBERS);
}

/* Runs a block of stratified seeds, and further seeds while the unfollowed values may give a new feature. */
static bool sample_schedule(SeedSampler *sampler, Runner *runner, guint schedule_index, GError **error)
{
    const Schedule *schedule = &g_array_index(sampler->schedules, Schedule, schedule_index);
    guint cost_since_new_feature = 0;

    for (guint32 seed = 1; seed < MAX_SAMPLED_SEED; seed++) {
        guint block_size = limit_sample_count(sampler->block_size, schedule_index);

        /* A sample can raise the block's size. */
        seed = MAX(seed, block_size);
        if (cost_since_new_feature >= (seed < 2 * block_size ? MAX_BLOCK_COST_FACTOR * block_size : 0) &&
            cost_since_new_feature >= limit_sample_count(sampler->sample_count, schedule_index))
            return true;

        Sample sample = {.seeds = replace_seeds((RandomSeeds){}, (ActorSet)~0U, seed)};
        g_autoptr(Trace) trace = run_with_seeds(runner, schedule, sample.seeds, error);

        if (!trace)
            return false;
        written_values_add_run(sampler->written_values, trace, seed);
        cost_since_new_feature += 1 + (trace->steps->len + trace->operations->len) / OPERATIONS_PER_SAMPLE;
        if (examine_sample(sampler, trace, sample, schedule_index + 1))
            cost_since_new_feature = 0;
    }
    return true;
}

/* A probe with a new feature may plan further probes. */
static bool run_probes(SeedSampler *sampler, Runner *runner, GError **error)
{
    for (guint i = 0; i < sampler->probes->len; i++) {
        Probe probe = g_array_index(sampler->probes, Probe, i);
        g_autoptr(Trace) trace = run_with_seeds(runner, &probe.schedule, probe.seeds, error);

        if (!trace)
            return false;
        examine_sample(
            sampler, trace,
            (Sample){probe.seeds, trace->random_uses ? add_test_results(sampler, trace->random_uses) : 0}, 0);
    }
    return true;
}

static void add_distinct_seeds(GArray *list, RandomSeeds seeds)
{
    for (guint i = 0; i < list->len; i++) {
        if (memcmp(&g_array_index(list, RandomSeeds, i), &seeds, sizeof seeds) == 0)
            return;
    }
    g_array_append_val(list, seeds);
}

/* Adds each combination of a branch of `first` with a branch of `second`, either of which may be the one
 * without a seed. The two actors may be the same. */
static void add_seed_pairs(GArray *list, const GArray *samples, int first, int second)
{
    for (guint i = 0; i < samples->len * samples->len; i++) {
        Sample first_sample = g_array_index(samples, Sample, i / samples->len);
        Sample second_sample = g_array_index(samples, Sample, i % samples->len);
        RandomSeeds seeds =
            replace_seeds((RandomSeeds){}, ACTOR_BIT(first), first_sample.seeds.by_actor[first]);

        if (first_sample.branching_actors & ACTOR_BIT(first) &&
            second_sample.branching_actors & ACTOR_BIT(second))
            add_distinct_seeds(list,
                               replace_seeds(seeds, ACTOR_BIT(second), second_sample.seeds.by_actor[second]));
    }
}

static void add_value_samples(SeedSampler *sampler)
{
    g_autoptr(GArray) seeds = written_values_list_seeds(sampler->written_values);

    for (guint i = 0; i < seeds->len; i++) {
        ValueSeed seed = g_array_index(seeds, ValueSeed, i);
        Sample sample = {replace_seeds((RandomSeeds){}, (ActorSet)~0U, seed.seed),
                         seed.value_count <= MAX_BRANCH_VALUE_COUNT ? ACTOR_BIT(seed.actor) : 0};

        g_array_append_val(sampler->samples, sample);
    }
}

GArray *seed_sampler_find_seeds(SeedSampler *sampler, Runner *runner, GError **error)
{
    const GArray *samples = sampler->samples;

    for (guint i = 0; i < sampler->schedules->len; i++) {
        if (!sample_schedule(sampler, runner, i, error))
            return nullptr;
    }
    if (!run_probes(sampler, runner, error))
        return nullptr;
    add_value_samples(sampler);

    GArray *list = g_array_new(FALSE, FALSE, sizeof(RandomSeeds));

    /* One actor's branch may depend on another's values, so each sample is also searched as it is. */
    for (guint i = 0; i < samples->len; i++)
        add_distinct_seeds(list, replace_seeds(g_array_index(samples, Sample, i).seeds,
                                               (ActorSet)~sampler->random_actors, 0));
    for (int first = 0; first < MAX_ACTORS; first++) {
        for (int second = first; second < MAX_ACTORS; second++) {
            if (sampler->random_actors & ACTOR_BIT(first) && sampler->random_actors & ACTOR_BIT(second))
                add_seed_pairs(list, samples, first, second);
        }
    }
    return list;
}

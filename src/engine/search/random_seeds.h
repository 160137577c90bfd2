/* Finds the seeds of random values with which the actors take other branches, write other rows or values, or
 * contend for other locks, than in the search without a seed. Single runs try each value of a rounded number,
 * each result of a comparison, and samples of any other value, so that only those seeds need a search. */
#pragma once

#include "engine/scheduler/runner.h"

typedef struct SeedSampler SeedSampler;

/* `permutation` is that of Schedule. With `skips_tokens`, only values that are used as numbers are sampled,
 * and no UUIDs or random strings. */
[[nodiscard]] SeedSampler *seed_sampler_new(int permutation, bool skips_tokens);
void seed_sampler_free(SeedSampler *sampler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SeedSampler, seed_sampler_free)

/* `trace` must be a run of SQL actors with the default ValueSettings. */
void seed_sampler_add_run(SeedSampler *sampler, const Trace *trace);

/* Returns an array of RandomSeeds, which the caller owns, or nullptr after an error. It executes no run
 * unless an added run has generated a random value. */
[[nodiscard]] GArray *seed_sampler_find_seeds(SeedSampler *sampler, Runner *runner, GError **error);

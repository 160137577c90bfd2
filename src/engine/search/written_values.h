/* Finds the columns into which a statement writes one of a few values, depending on the random seed. Each
 * such value may conflict with another actor's read. */
#pragma once

#include "engine/trace/trace.h"

typedef struct WrittenValues WrittenValues;

/* A seed with which a statement of `actor` writes another value than without a seed. */
typedef struct {
    guint32 seed;
    int actor;
    guint value_count; /* the distinct values that only runs with a seed write into that column */
} ValueSeed;

[[nodiscard]] WrittenValues *written_values_new(void);
void written_values_free(WrittenValues *values);

/* `seed` is 0 for a run without one. Add those runs first. */
void written_values_add_run(WrittenValues *values, const Trace *trace, guint32 seed);

/* Returns an array of ValueSeed, which the caller owns: one for each value that was written with at least two
 * seeds. */
[[nodiscard]] GArray *written_values_list_seeds(const WrittenValues *values);

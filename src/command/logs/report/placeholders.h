/* Maps the values of a saved scenario to placeholders. Equal values get equal placeholders, and placeholders
 * sort as their values do, so the statements conflict on the same rows in the same order. A placeholder
 * depends only on the rank of its value: the smallest positive integer becomes 1, the next 2, and so on. */
#pragma once

#include <glib.h>

typedef struct Placeholders Placeholders;

[[nodiscard]] Placeholders *placeholders_new(void);
void placeholders_free(Placeholders *placeholders);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Placeholders, placeholders_free)

/* Appends the placeholder for `value`, without quotes. `value` is a numeric constant or a literal's content.
 * Until placeholders_assign(), this only records the value, and what it appends is meaningless. Afterwards
 * `value` must be one that was recorded. */
void placeholders_append(Placeholders *placeholders, GString *output, const char *value);

/* Ranks the recorded values. Call it once. */
void placeholders_assign(Placeholders *placeholders);

/* Returns the number of distinct recorded values. */
int placeholders_get_count(const Placeholders *placeholders);

/* Explanations and fixes for findings, built from the templates in data/advice. */
#pragma once

#include "waitgraph/cause.h"

typedef struct {
    char *explanation; /* one paragraph on one line */
    char *fix;         /* one paragraph on one line */
    char *example;     /* SQL for the fix, possibly several lines; or nullptr */
} Advice;

/* Returns a static lower-case phrase that describes `cycle`, such as "rows locked in opposite order". */
const char *advice_get_title(const GPtrArray *cycle, Cause cause);

/* Builds the advice for a deadlock, with the tables, keys and values of the edges of `cycle` where they are
 * known. The caller must call advice_clear(). */
[[nodiscard]] Advice advice_build_for_cycle(const GPtrArray *cycle, const Diagnosis *diagnosis);

/* Fills data/advice/`name`.txt with `values`, as described in base/template.h. The caller must call
 * advice_clear(). */
[[nodiscard]] Advice advice_fill(const char *name, const char *const *values);

void advice_clear(Advice *advice);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Advice, advice_clear)

/* Finds changes with which a failing scenario passes. README.md has the method. */
#pragma once

#include "engine/search/search.h"

typedef struct {
    char *strategy;      /* for several changes, their strategies joined by "+" */
    char *summary;       /* one paragraph on one line */
    char *sql;           /* the added and changed statements, one a line */
    char *scenario_text; /* the whole changed file; nullptr if only programs are changed */
    int run_count;       /* of the search that it passed */
} Fix;

typedef struct {
    const char *strategy;
    const char
        *kind; /* of the changed scenario's finding, or "serial_result" or "incomplete"; a static string */
} Rejection;

typedef struct {
    GPtrArray *fixes; /* Fix, those that restrict concurrency the least first */
    GArray *rejected; /* Rejection */
} FixResult;

void fix_result_free(FixResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FixResult, fix_result_free)

/* In both functions, `options` are those of the search. `flags` are those that its scenario was loaded with,
 * and may be nullptr. `path` is the scenario's file, or nullptr if only programs may be changed. */

/* Returns up to `max_fixes` verified fixes with different strategies. A global lock is returned only if
 * no other fix passes. The search must have a failing finding; its server, if it has kept one, is used and
 * stopped. */
[[nodiscard]] FixResult *fix_search_run(Search *search, const SearchOptions *options, const char *path,
                                        const ScenarioFlags *flags, int max_fixes, GError **error);

/* Replaces the fix of each failing finding by the first that passes, within a number of runs that is small
 * compared with the search's own. If that number is reached first, the fix stays untried; it is never one
 * that failed. */
void fix_search_update_findings(const Verdict *verdict, Runner **runner, const SearchOptions *options,
                                const char *path, const ScenarioFlags *flags);

/* Returns false for a finding to which no strategy applies, so that its general advice is final. */
bool fix_search_applies_to(const Finding *finding, const Scenario *scenario);

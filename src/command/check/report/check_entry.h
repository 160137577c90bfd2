/* The result of each check, retained to summarize several. */
#pragma once

#include "engine/search/search.h"

typedef enum {
    RESULT_PASS,
    RESULT_FAIL,
    RESULT_INCOMPLETE,
    RESULT_ERROR, /* bad input or no server */
} CheckResult;

/* The result of one scenario at one isolation level. */
typedef struct {
    const char *path;  /* for programs, the first --setup file or nullptr */
    const char *title; /* --name, or else `path` */
    Isolation isolation;
    CheckResult result;
    char *summary;    /* the titles of its findings, the search summary, or the error message */
    const char *kind; /* the kind of its first failing finding, or nullptr */
    gint64 elapsed_us;
    GString *body; /* its report */
} CheckEntry;

/* Returns an empty array of CheckEntry that frees the strings of its elements. The caller owns it. */
[[nodiscard]] GArray *check_entries_new(void);

/* Returns the number of entries with `result`. */
int check_entries_count(const GArray *entries, CheckResult result);

/* Returns text such as "3 passed, 1 failed". The caller owns it. */
[[nodiscard]] char *check_entries_format_totals(const GArray *entries);

/* Returns a sentence such as "The weakest level that passes is serializable." `entries` are those of one
 * scenario, from the weakest isolation level to the strongest. The caller owns the result. */
[[nodiscard]] char *check_entries_format_weakest_level(const CheckEntry *entries, guint count);

CheckResult check_get_result(const Verdict *verdict);

/* These set `result`, `summary`, `kind` and `elapsed_us`. Call one of them, once. */
void check_entry_set_verdict(CheckEntry *entry, const Verdict *verdict);
void check_entry_set_error(CheckEntry *entry, const GError *error);

/* A predicate is a condition that every row which can affect a scan satisfies. Comparisons of a column with
 * constants become hashes that the controller tests by itself. The other conjuncts are the residual
 * condition, which predicate_match evaluates. Leaving out a conjunct only widens the predicate. */
#pragma once

#include "observer.h"

typedef struct {
    Relation relation;
    ParamListInfo parameters;
    List *index_columns;    /* the targets of an index-only scan's INDEX_VAR references */
    bool is_evaluable;      /* of the conjunct being bound */
    StringInfoData payload; /* a ReadPayload */
    StringInfoData label;   /* the equality conditions as SQL text, for RECORD_LABEL */
    List *conjuncts;        /* all that the scan applies, including those that are left out */
    List *residual;
    Bitmapset *constant_columns; /* each equals one value */
} Predicate;

/* The predicate is allocated in the current memory context. Its payload is incomplete until
 * predicate_finish_payload(). */
Predicate predicate_build(const ScanState *scan);

/* Returns the serialized condition of READ_IS_RECHECKED, or "" if the scan does not have that flag. */
const char *predicate_build_lock_condition(Predicate *predicate, const ScanState *scan,
                                           const PlanState *parent);

/* The two masks are those of ReadPayload. */
void predicate_finish_payload(Predicate *predicate, const char *lock_condition, uint64 condition_columns,
                              uint64 compared_columns);

/* Returns true if the predicate's equalities select at most one row. */
bool predicate_has_equality_on_unique_key(const Predicate *predicate);

/* Finds the operations of a run whose result may depend on the order of its sequence values and times. */
#pragma once

#include "engine/trace/trace.h"

typedef enum : guint8 {
    DEPENDENCE_ANY,
    DEPENDENCE_INVISIBLE_ID, /* a read looks for the id of a row that it cannot see */
    DEPENDENCE_UNSEEN_VALUE, /* a condition tests a column in which such a row has a generated value */
    DEPENDENCE_BRANCH,       /* a read that cannot see a write may be on a branch that an id selected */
} ValueDependence;

/* Returns true if some operation depends on another actor's write in that way. */
bool has_value_dependence(const Trace *trace, ValueDependence kind);

/* Returns true if some scan may have seen a row that another actor wrote, and either covers several rows or
 * may compare a generated value in its row. Only then can the order of the values select or reject a row. */
bool value_order_may_select_rows(const Trace *trace);

/* Returns a key that is equal for values that ascend together: those of one sequence, or all times. Returns 0
 * for a random value. */
guint64 value_order_get_group(const GeneratedValue *value);

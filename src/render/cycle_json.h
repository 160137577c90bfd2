/* Renders a deadlock as JSON. `cycle` is defined in waitgraph/cause.h. */
#pragma once

#include "base/json.h"
#include "waitgraph/advice.h"

/* Returns an array with one object for each wait, in which unknown values are null. The caller owns it. */
[[nodiscard]] json_object *cycle_to_json(const GPtrArray *cycle);

/* Sets "explanation", "fix" and "fix_sql" in the object. */
void cycle_json_set_advice(json_object *object, const Advice *advice);

/* Sets "cause", "confidence", "evidence", "title", the advice and "cycle" in the object. */
void cycle_json_set_diagnosis(json_object *object, const GPtrArray *cycle, const Diagnosis *diagnosis);

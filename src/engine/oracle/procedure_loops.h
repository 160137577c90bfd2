/* Finds the iterations inside one CALL or DO, whose loop commits after each. */
#pragma once

#include "engine/oracle/iterations.h"

/* Returns `iterations`, with each actor that is one iteration divided at the commits of its procedure's loop.
 * `unsplit_actors` are not divided. iterations_get_index() maps the procedure's step to its first iteration.
 */
Iterations procedure_loops_split(const Trace *trace, const Iterations *iterations, ActorSet unsplit_actors);

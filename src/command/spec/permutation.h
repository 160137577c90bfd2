/* Runs one permutation, from setup to teardown. This module decides when each step is reported, and so the
 * order of the output. */
#pragma once

#include "command/spec/spec_runner.h"

/* `steps` is an array of SpecPermutationStep. Returns false if the run cannot continue. */
[[nodiscard]] bool permutation_run(SpecRunner *runner, const GArray *steps, GError **error);

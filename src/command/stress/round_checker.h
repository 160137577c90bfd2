/* Finds the violations in a round, by comparing it with serial runs. The oracle of `check` cannot do this,
 * since it needs the server module's observations. An uncertain violation is not reported. */
#pragma once

#include "command/stress/round.h"

typedef struct RoundChecker RoundChecker;

/* Executes a first serial run, which must precede the rounds. `context` and `notes`, which receives the notes
 * that are not counted per round, must outlive the checker. */
[[nodiscard]] RoundChecker *round_checker_new(StressContext *context, bool is_strict, Findings *notes,
                                              GError **error);
void round_checker_free(RoundChecker *checker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RoundChecker, round_checker_free)

/* Returns an array of Violation, which the caller owns. Fails with TANGLE_ERROR_INPUT for a syntax error or
 * an unknown name that occurs in every serial order. */
[[nodiscard]] GArray *round_checker_check(RoundChecker *checker, const Trace *round, GError **error);

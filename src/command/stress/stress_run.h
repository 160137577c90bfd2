/* Runs a scenario's actors concurrently for many rounds, and checks each round. */
#pragma once

#include "command/stress/stress_result.h"
#include "engine/sandbox/sandbox.h"

typedef struct {
    SandboxOptions sandbox;
    Server *server; /* that of -d; nullptr for a temporary server */
    bool is_strict;
    int round_count;                                 /* 0 to run for `duration_us` instead */
    gint64 duration_us;                              /* no round starts later than this after the first */
    double mean_pause_ms;                            /* the mean of a random pause before each statement */
    int deadlock_timeout_ms;                         /* 0 for the server's setting */
    bool lists_outcomes;                             /* for comparison with the outcomes of `check` */
    void (*on_progress)(const StressResult *result); /* may be nullptr */
} StressOptions;

/* Returns the result, which the caller owns, or nullptr for invalid input or a lost connection to the server.
 * A timeout is not an error: it sets the result's `interruption`. */
[[nodiscard]] StressResult *stress_run(const StressOptions *options, GError **error);

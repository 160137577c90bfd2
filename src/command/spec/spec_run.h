/* Runs a .spec file's permutations, and prints what PostgreSQL's isolationtester prints. */
#pragma once

#include <stdio.h>

#include "pg/connection/connect.h"
#include "scenario/spec_file.h"

typedef struct {
    const char *path; /* for messages */
    const char *conninfo;
    VariablePolicy variables;
    int step_timeout_seconds; /* a step is cancelled after this time, and the run fails after twice this time
                               */
    FILE *out;
    void (*report_stall)(const GError *stall); /* called for each wait that can never end */
} SpecOptions;

typedef struct {
    int stall_count;
    int timeout_count; /* steps cancelled by --timeout */
} SpecRunCounts;

/* Fills in `counts`. Returns false if the run could not continue; a failed step is only part of the output.
 */
[[nodiscard]] bool spec_run(const SpecFile *spec, const SpecOptions *options, SpecRunCounts *counts,
                            GError **error);

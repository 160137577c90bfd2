/* --save: writes a finding of programs as a SQL scenario that reproduces it without the programs. */
#pragma once

#include "engine/search/search.h"

/* The inputs of the check that the saved scenario must repeat. */
typedef struct {
    const char *dump; /* the database before the setup files ran; nullptr if it was empty */
    const ScenarioFlags *flags;
    const char *path; /* the scenario file with the setup and invariants, or nullptr */
    const char *role; /* --role, or nullptr */
    const ServerOptions *server_options;
    gint64 timeout_us; /* for the check of the saved scenario */
} CheckInputs;

/* Writes `finding`, which belongs to `verdict`, to `path`. Returns false and sets `error` if a program did
 * something that a SQL actor cannot, if a check of the scenario does not reproduce the finding, or if the
 * file cannot be written. */
[[nodiscard]] bool saved_scenario_write(const char *path, const CheckInputs *inputs, const Verdict *verdict,
                                        const Finding *finding, GError **error);

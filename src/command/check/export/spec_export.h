/* --export spec: converts a finding to a file for PostgreSQL's isolationtester. */
#pragma once

#include "engine/search/search.h"

typedef struct {
    const ServerOptions *server; /* for the verification run */
    const char *role;            /* --role, or nullptr */
    gint64 timeout_us;           /* for the verification of each finding */
} ExportOptions;

/* Appends the first failing finding that can be exported. Without failing findings, it appends the schedule
 * of a replay, or nothing. If no failing finding can be exported, returns false and sets `error` to the
 * reason for the first. */
[[nodiscard]] bool spec_export(GString *out, const Verdict *verdict, const ExportOptions *options,
                               GError **error);

/* Records, over all runs of a search, which writes and locking reads have matched a row. */
#pragma once

#include "engine/scheduler/symmetry.h"
#include "engine/trace/trace.h"

typedef struct {
    int actor;
    SourceLocation location;
    bool is_write; /* else a locking read */
    bool has_matched;
    char sql[];
} CoveredStatement;

typedef struct {
    GPtrArray *statements;        /* CoveredStatement, in the order of their first execution */
    GHashTable *statements_by_id; /* the same, by their StepId */
    bool has_matched;             /* some statement matched a row, or changed the catalog */
    Symmetry symmetry; /* only `representatives` is set; interchangeable actors share their entries */
} WriteCoverage;

[[nodiscard]] WriteCoverage *write_coverage_new(void);
void write_coverage_free(WriteCoverage *coverage);

void write_coverage_add_trace(WriteCoverage *coverage, const Trace *trace);

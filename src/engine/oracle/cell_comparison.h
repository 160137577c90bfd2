/* Compares a table with several references at once, so that each cell may equal another reference. A
 * reference is a serial run with the migration at one position among the commits of the other actors, which
 * are its traffic. */
#pragma once

#include "engine/trace/database_diff.h"

/* The values that differ between executions of one reference. They all count as equal. */
typedef struct GeneratedCells GeneratedCells;

[[nodiscard]] GeneratedCells *generated_cells_new(void);
void generated_cells_free(GeneratedCells *cells);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GeneratedCells, generated_cells_free)

/* `executions` has the DatabaseDiff of each execution of one reference. */
void generated_cells_add(GeneratedCells *cells, const GPtrArray *executions);

typedef struct {
    const DatabaseDiff *run;
    const DatabaseDiff *const *references; /* with the migration at each position, and then one without it */
    guint position_count;                  /* at least 1 */
    const DatabaseDiff *without_traffic;
    const GeneratedCells *generated_cells;
    GHashTable *migration_identifiers; /* see cell_comparison_add_identifiers() */
} CellComparison;

/* Adds the identifiers of `sql` to a set that owns its strings. */
void cell_comparison_add_identifiers(GHashTable *identifiers, const char *sql);

/* Returns true if each row and each cell of the run is as in some reference, and the run keeps as much of the
 * traffic's writes as some reference does. README.md has the details. */
bool cell_comparison_matches(const CellComparison *comparison);

/* The kinds of faults that a search can inject. docs/faults.md describes them. */
#pragma once

#include "scenario/scenario.h"

typedef enum : guint8 {
    FAULT_NONE,
    FAULT_ROLLBACK,    /* a commit fails with 40001 */
    FAULT_DISCONNECT,  /* the connection drops before a statement */
    FAULT_LOST_COMMIT, /* a commit is applied, and the connection drops before its response */
    FAULT_KIND_COUNT,
} FaultKind;

#define FAULT_BIT(kind) (1U << (kind))

/* The limit of --max-faults. */
constexpr int MAX_FAULTS = 8;

/* Returns the static name that --fault accepts, or nullptr for FAULT_NONE. */
const char *fault_kind_get_name(FaultKind kind);

/* Returns the kind called `name`, ignoring letter case, or FAULT_NONE if there is none. */
FaultKind fault_kind_parse(const char *name);

/* Adds the kinds in `list`, which are separated by commas or whitespace, to scenario->fault_kinds. */
[[nodiscard]] bool scenario_add_fault_kinds(Scenario *scenario, const char *list, SourceLocation location,
                                            GError **error);

/* Applies --fault and --max-faults, after the scenario's own directives. */
[[nodiscard]] bool scenario_apply_fault_flags(Scenario *scenario, const ScenarioFlags *flags, GError **error);

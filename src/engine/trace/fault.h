/* The faults of one run. */
#pragma once

#include "scenario/fault_kind.h"

/* A fault at one step. It has no effect in a run in which the actor has no such step, or in which that step
 * cannot have a fault of this kind. */
typedef struct {
    FaultKind kind;
    guint8 actor;
    guint16 step_number;   /* Step.number */
    guint32 commit_number; /* for a rollback inside a statement, which of its commits fails, from 1; else 0 */
} Fault;

/* Starts zeroed. The faults are sorted by actor, position and kind, so equal sets have equal bytes. */
typedef struct {
    int count;
    Fault faults[MAX_FAULTS];
} FaultSet;

bool fault_set_contains(const FaultSet *set, Fault fault);

/* `set` must have fewer than MAX_FAULTS faults, unless it contains `fault` already. */
void fault_set_add(FaultSet *set, Fault fault);

/* Returns text such as "disconnect=ana:3,rollback=bo:2", as in a schedule. The caller owns it. */
[[nodiscard]] char *fault_set_format(const FaultSet *set, const Scenario *scenario);

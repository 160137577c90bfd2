/* What the runs so far have shown about each event, and which events therefore depend on each other. The
 * facts only grow. See README.md. */
#pragma once

#include "engine/trace/event.h"

typedef struct DependenceFacts DependenceFacts;

/* An event as it is stored once for all the runs that have it. The members are those of Event. */
typedef struct {
    guint64 site;
    StepId step_id;
    StepId canonical_step_id;
    guint64 data_change;
    guint64 summary;
    guint32 coalesced_count;
    PausePoint end;
    guint8 actor;
    guint8 flags; /* EventFlag */
} Transition;

/* Bit i of `disabled_rules` disables DependenceRule i, which only tests do. */
[[nodiscard]] DependenceFacts *dependence_facts_new(unsigned disabled_rules, MatchFunction *match,
                                                    void *context);
void dependence_facts_free(DependenceFacts *facts);

bool dependence_facts_has_rule(const DependenceFacts *facts, DependenceRule rule);

/* Returns a number that increases whenever two known events may have become dependent. */
int dependence_facts_get_version(const DependenceFacts *facts);

/* Stores a run's late accesses: those that belong to an earlier event, as a scan does to its snapshot. */
void dependence_facts_learn(DependenceFacts *facts, const EventSequence *sequence);

/* Returns the index of the transition that equals the event, which is added if it is new. */
guint32 dependence_facts_intern(DependenceFacts *facts, const EventSequence *sequence, const Event *event);

bool dependence_facts_has_opaque_event(const DependenceFacts *facts);

/* The result stays valid as long as `facts`. */
const Transition *dependence_facts_get_transition(const DependenceFacts *facts, guint32 index);

/* Returns all known accesses of a transition, sorted by object. They stay valid until more facts are learned.
 */
const Access *dependence_facts_get_accesses(DependenceFacts *facts, guint32 index, guint *count);

/* Returns those of the transition's accesses that are to `object`. */
const Access *dependence_facts_find_accesses(DependenceFacts *facts, guint32 index, guint64 object,
                                             guint *count);

/* Returns true unless the two transitions are of different actors and commute. */
bool dependence_facts_are_dependent(DependenceFacts *facts, guint32 first_index, guint32 second_index);

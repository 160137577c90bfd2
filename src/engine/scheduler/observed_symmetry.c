/* Detects that actors with the same representative are not interchangeable after all. See "Interchangeable
 * actors" in ../dpor/README.md. README.md defines an actor's label. */
#include "engine/scheduler/observation_private.h"

/* Returns a label statement on `relation`, or for 0 that of `step`. Returns nullptr if there is none. */
static const ActorLabelStatement *find_label_statement(const Observation *observation, const Step *step,
                                                       guint32 relation)
{
    const GArray *statements =
        observation->symmetry ? observation->symmetry->actor_label_statements : nullptr;

    for (guint i = 0; statements && i < statements->len; i++) {
        const ActorLabelStatement *label = &g_array_index(statements, ActorLabelStatement, i);

        if (relation ? label->relation == relation
                     : label->identity == step->identity &&
                           label->representative == observation->symmetry->representatives[step->actor])
            return label;
    }
    return nullptr;
}

static void note_asymmetry(Observation *observation, bool is_asymmetric)
{
    observation->trace->required_tracking.has_asymmetry |=
        is_asymmetric && !(observation->disabled_rules & 1U << RULE_ASYMMETRY);
}

bool has_session_state(const Observation *observation, const ObservedBackend *backend)
{
    return backend->connection->slot->session_state_run_number ==
           observer_get_memory(observation->observer)->run_number;
}

guint64 get_actor_label_columns(const Observation *observation, const Step *step)
{
    const ActorLabelStatement *label = find_label_statement(observation, step, 0);

    return label ? label->columns : 0;
}

void observe_actor_label_read(Observation *observation, const Record *record)
{
    const ActorLabelStatement *label = find_label_statement(observation, nullptr, record->relation);

    /* The length of a label decides where its row fits. */
    note_asymmetry(observation,
                   label && (record->second & label->columns || record->flags & READ_DEPENDS_ON_ROW_ORDER));
}

/* Only label statements may write a table with labels, so that no other value can equal a label. */
static bool is_asymmetric_write(const Observation *observation, const Step *step, const Record *record)
{
    const ActorLabelStatement *own = find_label_statement(observation, step, 0);
    const ActorLabelStatement *target =
        record->relation ? find_label_statement(observation, nullptr, record->relation) : nullptr;

    return own ? !target || own->relation != target->relation || own->columns != target->columns ||
                     record->first != 0 || step->effects & EFFECT_WRITES
               : target != nullptr;
}

void observe_symmetry_record(Observation *observation, const ObservedBackend *backend, const Record *record)
{
    if (!observation->symmetry)
        return;
    if (record->kind == RECORD_READ)
        observe_actor_label_read(observation, record);
    else if (record->kind == RECORD_WRITE || record->kind == RECORD_WRITE_QUERY)
        note_asymmetry(observation, is_asymmetric_write(observation, backend->step, record));
}

void observe_symmetry_step_end(Observation *observation, const ObservedBackend *backend)
{
    const Symmetry *symmetry = observation->symmetry;
    const Step *step = backend->step;

    if (!symmetry)
        return;

    bool has_read_pid = backend->connection->slot->pid_read_run_number ==
                        observer_get_memory(observation->observer)->run_number;

    /* Each actor has its own process id and series of random values, and the steps before the first move have
     * a fixed order. */
    note_asymmetry(observation, (has_read_pid || step->effects & EFFECT_USES_RANDOM ||
                                 (step->first_move < 0 && !step_is_session_local(step))) &&
                                    symmetry_get_peers(symmetry, step->actor) != ACTOR_BIT(step->actor));
    note_asymmetry(observation, symmetry->actor_label_statements &&
                                    (step->effects & (EFFECT_CHANGES_CATALOG | EFFECT_IS_OPAQUE) ||
                                     has_session_state(observation, backend)));
}

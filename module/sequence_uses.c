#include "sequence_uses.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_sequence.h"
#include "commands/defrem.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "observer.h"

static SequenceUse *get_use(Oid sequence)
{
    uint32 index = 0;

    while (index < observer_memory->sequence_use_count &&
           observer_memory->sequence_uses[index].sequence != sequence)
        index++;
    if (index == OBSERVER_MAX_SEQUENCE_USES)
        ereport(FATAL, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("pgtangle can observe at most %u sequences in one run", OBSERVER_MAX_SEQUENCE_USES));
    if (index == observer_memory->sequence_use_count)
        observer_memory->sequence_uses[observer_memory->sequence_use_count++] =
            (SequenceUse){.sequence = sequence};
    return &observer_memory->sequence_uses[index];
}

/* Returns zeros for a relation that is no sequence. */
static FormData_pg_sequence get_parameters(Oid sequence)
{
    HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence));
    FormData_pg_sequence parameters = {};

    if (tuple) {
        memcpy(&parameters, GETSTRUCT(tuple), offsetof(FormData_pg_sequence, seqcycle));
        ReleaseSysCache(tuple);
    }
    return parameters;
}

bool is_sequence_descending(Oid sequence)
{
    return get_parameters(sequence).seqincrement < 0;
}

/* SequenceUse holds values in this form, in which every sequence ascends. */
static int64 normalize_direction(Oid sequence, int64 value)
{
    return is_sequence_descending(sequence) ? ~value : value;
}

void note_sequence_value(Oid sequence, int64 value)
{
    SequenceUse *use = get_use(sequence);

    value = normalize_direction(sequence, value);
    use->max_returned_value = use->has_returned_value ? Max(use->max_returned_value, value) : value;
    use->has_returned_value = true;
}

void note_sequence_set(Oid sequence, int64 value, bool is_called)
{
    SequenceUse *use = get_use(sequence);
    int64 last_value = normalize_direction(sequence, value) - !is_called;

    use->is_set = true;
    use->set_value = last_value;
    use->is_rewound = use->has_returned_value && last_value < use->max_returned_value;
}

void note_sequence_altered(const AlterSeqStmt *statement)
{
    Oid sequence = RangeVarGetRelid(statement->sequence, NoLock, true);
    ListCell *cell;

    foreach (cell, statement->options) {
        DefElem *option = lfirst(cell);

        if (OidIsValid(sequence) && strcmp(option->defname, "restart") == 0)
            note_sequence_set(sequence, option->arg ? defGetInt64(option) : get_parameters(sequence).seqstart,
                              false);
    }
}

void note_sequences_restarted(const TruncateStmt *statement)
{
    ListCell *table_cell;
    ListCell *cell;

    foreach (table_cell, statement->restart_seqs ? statement->relations : NIL) {
        foreach (cell, getOwnedSequences(RangeVarGetRelid(lfirst(table_cell), NoLock, false))) {
            if (get_rel_persistence(lfirst_oid(cell)) != RELPERSISTENCE_TEMP)
                note_sequence_set(lfirst_oid(cell), get_parameters(lfirst_oid(cell)).seqstart, false);
        }
    }
}

bool is_sequence_set_beyond(Oid sequence, int64 value)
{
    const SequenceUse *use = get_use(sequence);

    return use->is_set && normalize_direction(sequence, value) <= use->set_value;
}

List *take_sequence_states(void)
{
    List *sequences = NIL;

    for (uint32 i = 0; i < observer_memory->sequence_use_count; i++) {
        const SequenceUse *use = &observer_memory->sequence_uses[i];

        if (!use->is_rewound &&
            (!use->is_set || (use->has_returned_value && use->max_returned_value >= use->set_value)))
            continue;

        SequenceState *state = palloc(sizeof *state);

        *state = (SequenceState){
            use->sequence, use->is_rewound ? "set back behind a value that it has returned"
                                           : psprintf("continues after " INT64_FORMAT,
                                                      normalize_direction(use->sequence, use->set_value))};
        sequences = lappend(sequences, state);
    }
    observer_memory->sequence_use_count = 0;
    return sequences;
}

#include "engine/oracle/write_coverage.h"

#include "base/hash.h"

WriteCoverage *write_coverage_new(void)
{
    WriteCoverage *coverage = g_new(WriteCoverage, 1);

    *coverage = (WriteCoverage){.statements = g_ptr_array_new_with_free_func(g_free),
                                .symmetry = NO_SYMMETRY,
                                .statements_by_id = g_hash_table_new(nullptr, nullptr)};
    return coverage;
}

void write_coverage_free(WriteCoverage *coverage)
{
    g_hash_table_unref(coverage->statements_by_id);
    g_ptr_array_unref(coverage->statements);
    g_free(coverage);
}

static void add_step(WriteCoverage *coverage, const Step *step, bool has_matched)
{
    gpointer key =
        HASH_KEY(hash_mix(step->identity, step->kind << 8 | coverage->symmetry.representatives[step->actor]));
    CoveredStatement *statement = g_hash_table_lookup(coverage->statements_by_id, key);

    if (!statement) {
        const char *sql = step->sql ? step->sql : "";

        statement = g_malloc(sizeof *statement + strlen(sql) + 1);
        *statement = (CoveredStatement){.actor = step->actor, .location = step->location};
        g_stpcpy(statement->sql, sql);
        g_ptr_array_add(coverage->statements, statement);
        g_hash_table_insert(coverage->statements_by_id, key, statement);
    }
    statement->is_write |= (step->effects & EFFECT_ATTEMPTS_WRITE) != 0;
    statement->has_matched |= has_matched;
    coverage->has_matched |= has_matched;
}

void write_coverage_add_trace(WriteCoverage *coverage, const Trace *trace)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        /* A write that fails has tested the constraint or the trigger that rejected it. */
        if (step->effects & (EFFECT_ATTEMPTS_WRITE | EFFECT_WRITES | EFFECT_CHANGES_CATALOG))
            add_step(coverage, step,
                     step->effects & (EFFECT_WRITES | EFFECT_CHANGES_CATALOG) || step_has_failed(step));
    }
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->kind == OPERATION_READ && operation->read.predicate->flags & READ_LOCKS_ROWS)
            add_step(coverage, operation->step, false);
        else if (operation->kind == OPERATION_LOCK &&
                 (operation->lock.target == TARGET_ROW || operation->lock.target == TARGET_KEY))
            add_step(coverage, operation->step, true);
    }
}

#include "engine/oracle/finding.h"

#include "base/hash.h"
#include "sql/normalize.h"

static void finding_free(gpointer data)
{
    Finding *finding = data;

    trace_unref(finding->trace);
    schedule_clear(&finding->schedule);
    g_free(finding->title);
    advice_clear(&finding->advice);
    g_ptr_array_unref(finding->evidence);
    g_clear_pointer(&finding->involved_steps, g_ptr_array_unref);
    g_clear_pointer(&finding->cycle, g_ptr_array_unref);
    g_clear_pointer(&finding->graph, wait_graph_free);
    g_free(finding);
}

void note_free(gpointer note)
{
    g_free(((Note *)note)->message);
    g_free(note);
}

Findings *findings_new(void)
{
    Findings *findings = g_new(Findings, 1);

    *findings =
        (Findings){g_ptr_array_new_with_free_func(finding_free), g_ptr_array_new_with_free_func(note_free),
                   g_hash_table_new(nullptr, nullptr), write_coverage_new()};
    return findings;
}

void findings_free(Findings *findings)
{
    g_ptr_array_unref(findings->findings);
    g_ptr_array_unref(findings->notes);
    g_hash_table_unref(findings->keys);
    write_coverage_free(findings->write_coverage);
    g_free(findings);
}

void findings_add_note(Findings *findings, const char *kind, guint64 key, char *message)
{
    if (g_hash_table_add(findings->keys, HASH_KEY(hash_text(key, kind))))
        g_ptr_array_add(findings->notes, g_memdup2(&(Note){kind, message}, sizeof(Note)));
    else
        g_free(message);
}

bool findings_has_note(const Findings *findings, const char *kind, guint64 key)
{
    return g_hash_table_contains(findings->keys, HASH_KEY(hash_text(key, kind)));
}

static bool has_waiting_query(const GPtrArray *cycle, const char *query)
{
    g_autofree char *expected = sql_normalize(query);

    for (guint i = 0; i < cycle->len; i++) {
        g_autofree char *other = sql_normalize(((const WaitEdge *)cycle->pdata[i])->waiter->query);

        if (strcmp(expected, other) == 0)
            return true;
    }
    return false;
}

/* Returns true if `other` adds nothing: it is a note on results while `finding` shows wrong data, or the same
 * deadlock with one more actor in its cycle. */
static bool finding_subsumes(const Finding *finding, const Finding *other)
{
    if (other->violation.is_results_only && other->is_note && !other->is_allowed)
        return finding->violation.kind == FINDING_ANOMALY || finding->violation.kind == FINDING_INVARIANT;
    if (!finding->cycle || !other->cycle || finding->cause != other->cause)
        return false;
    for (guint i = 0; i < finding->cycle->len; i++) {
        if (!has_waiting_query(other->cycle, ((const WaitEdge *)finding->cycle->pdata[i])->waiter->query))
            return false;
    }
    return true;
}

/* One race of two DDL statements fails on a different catalog in each schedule, and may leave other generated
 * names. Returns true if `other` comes from a failure of the statement that fails in `finding`. */
static bool repeats_catalog_race(const Finding *finding, const Finding *other)
{
    const Violation *violation = &other->violation;

    if (finding->is_note || !finding->violation.step || g_strcmp0(finding->cause, "catalog_race") != 0 ||
        !(violation->kind == FINDING_ANOMALY ||
          (violation->kind == FINDING_ERROR && g_strcmp0(other->cause, finding->cause) == 0)))
        return false;

    g_autofree char *expected = sql_normalize(finding->violation.step->sql);

    for (guint i = 0; i < other->trace->steps->len; i++) {
        const Step *step = other->trace->steps->pdata[i];
        bool is_cause = violation->kind == FINDING_ANOMALY ? step_has_failed(step) : step == violation->step;
        g_autofree char *normalized_sql = is_cause ? sql_normalize(step->sql) : nullptr;

        if (g_strcmp0(normalized_sql, expected) == 0)
            return true;
    }
    return false;
}

static gint compare_findings(gconstpointer a, gconstpointer b)
{
    const Violation *first = &(*(const Finding *const *)a)->violation;
    const Violation *second = &(*(const Finding *const *)b)->violation;

    return first->kind != second->kind ? (int)first->kind - (int)second->kind
                                       : first->invariant - second->invariant;
}

bool findings_subsume(const Findings *findings, const Finding *finding)
{
    bool is_earlier = true;

    for (guint i = 0; i < findings->findings->len && !finding->is_already_printed; i++) {
        const Finding *other = findings->findings->pdata[i];

        is_earlier &= other != finding;
        if (other != finding &&
            (finding_subsumes(other, finding) || (is_earlier && repeats_catalog_race(other, finding))))
            return true;
    }
    return false;
}

void findings_deduplicate_and_sort(Findings *findings)
{
    GPtrArray *all = findings->findings;

    for (guint i = all->len; i-- > 0;) {
        if (findings_subsume(findings, all->pdata[i]))
            g_ptr_array_remove_index(all, i);
    }
    g_ptr_array_sort(all, compare_findings);
}

int findings_count_failing(const Findings *findings)
{
    int count = 0;

    for (guint i = 0; i < findings->findings->len; i++)
        count += !((const Finding *)findings->findings->pdata[i])->is_note;
    return count;
}

bool finding_name_is_allowed(const Scenario *scenario, const char *name)
{
    return name && g_ptr_array_find_with_equal_func(scenario->allowed, name, g_str_equal, nullptr);
}

bool finding_is_unconfirmed(const Finding *finding)
{
    return finding->violation.kind == FINDING_ANOMALY && !finding->violation.is_results_only &&
           !finding->is_confirmed && !finding->is_allowed;
}

void finding_set_severity(Finding *finding, const Scenario *scenario, bool is_strict)
{
    bool is_results_note = finding->violation.is_results_only && !is_strict;

    finding->is_allowed =
        !is_results_note &&
        (finding_name_is_allowed(scenario, finding_get_kind_name(finding->violation.kind)) ||
         finding_name_is_allowed(scenario, finding->sqlstate));
    finding->is_note = is_results_note || finding->is_allowed || finding_is_unconfirmed(finding);
}

const char *finding_get_kind_name(FindingKind kind)
{
    static const char *const names[] = {"deadlock", "invariant", "error", "anomaly", "stuck", "blocking"};

    return names[kind];
}

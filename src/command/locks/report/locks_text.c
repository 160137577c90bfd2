#include "command/locks/report/locks_report.h"

#include "base/duration.h"
#include "base/template.h"
#include "base/text.h"
#include "command/locks/analysis/cycles.h"
#include "command/locks/report/locks_format.h"
#include "command/locks/snapshot/lock_names.h"

constexpr int MAX_LISTED_COMPONENTS = 10;
constexpr int MAX_LISTED_ACTIONS = 6;
constexpr int MAX_DRAWN_CYCLE_LENGTH = 12;
constexpr int ADVICE_INDENT = 4;

static char *render_advice_template(const char *section, const char *const *values)
{
    g_autofree char *text = template_get_part("live/advice.txt", section);

    return template_fill(g_strdelimit(text, "\n", ' '), values);
}

char *locks_report_format_advice(const BlockingTreeNode *node)
{
    bool is_concurrent_ddl = backend_is_running_concurrent_ddl(node->backend);
    g_autofree char *advice = render_advice_template(
        remediation_select(node)->situation,
        TEMPLATE_VALUES("database", node->backend->database, "advisory",
                        node->holds_advisory_lock ? "yes" : "", "waits", node->wait ? "yes" : "",
                        "concurrent", is_concurrent_ddl ? "yes" : ""));
    g_autofree char *caveat =
        is_concurrent_ddl ? render_advice_template("concurrent_ddl", TEMPLATE_VALUES(nullptr)) : nullptr;

    return g_strjoin(" ", advice, caveat, nullptr);
}

char *locks_report_format_headline(const LockAnalysis *analysis)
{
    if (!lock_analysis_get_totals(analysis)->waiter_count)
        return g_strdup("Nobody waits for a lock.");
    return g_strdup_printf(lock_analysis_get_totals(analysis)->waiter_count == 1
                               ? "%d backend waits for a lock, for %s so far."
                               : "%d backends wait for locks, the longest for %s.",
                           lock_analysis_get_totals(analysis)->waiter_count,
                           duration_format(lock_analysis_get_totals(analysis)->longest_wait_seconds).text);
}

static void append_statement(GString *out, const char *statement, const TextLayout *layout)
{
    g_string_append_printf(out, "%*s", ADVICE_INDENT, "");
    text_append_styled(out, layout->use_color, STYLE_GREEN, statement);
    g_string_append_c(out, '\n');
}

/* Appends one paragraph for each distinct remediation, prefixed with its pids unless it applies to all
 * `nodes`. */
static void append_advice_paragraphs(GString *out, const GPtrArray *nodes, const TextLayout *layout)
{
    g_autoptr(GHashTable) reported = g_hash_table_new(nullptr, nullptr);
    TextLayout indented = {layout->use_color, layout->columns, ADVICE_INDENT};

    for (guint i = 0; i < nodes->len; i++) {
        const Remediation *remediation = remediation_select(nodes->pdata[i]);

        if (!g_hash_table_add(reported, (gpointer)remediation))
            continue;

        g_autoptr(GPtrArray) matching_nodes = g_ptr_array_new();

        for (guint j = i; j < nodes->len; j++) {
            if (remediation_select(nodes->pdata[j]) == remediation)
                g_ptr_array_add(matching_nodes, nodes->pdata[j]);
        }

        g_autofree char *backend_ids = locks_format_backend_ids(matching_nodes);
        g_autofree char *advice = locks_report_format_advice(nodes->pdata[i]);
        g_autofree char *labelled_advice = g_strdup_printf("%s: %s", backend_ids, advice);

        cycle_text_append_paragraph(out, "", matching_nodes->len < nodes->len ? labelled_advice : advice,
                                    &indented);
    }
}

static void append_shared_row_warning(GString *out, const GPtrArray *shared_row_lockers,
                                      const TextLayout *layout)
{
    TextLayout indented = {layout->use_color, layout->columns, ADVICE_INDENT};
    g_autofree char *backend_ids = locks_format_backend_ids(shared_row_lockers);
    g_autofree char *warning = render_advice_template("shared_row", TEMPLATE_VALUES("names", backend_ids));

    cycle_text_append_paragraph(out, "", warning, &indented);
}

static void append_action(GString *out, const Action *action, const TextLayout *layout)
{
    static const char *const verbs[] = {"Cancel", "Terminate", "Finish", "Wait for"};
    bool has_multiple_nodes = action->nodes->len > 1;
    g_autofree char *backend_ids = locks_format_backend_ids(action->nodes);
    g_autofree char *title = g_strdup_printf(
        "%s %s%s: frees %s%d backend%s",
        has_multiple_nodes ? "End" : verbs[remediation_select(action->nodes->pdata[0])->method], backend_ids,
        has_multiple_nodes ? " together" : "", action->shared_row_lockers->len ? "up to " : "",
        action->unblocked_count, text_get_plural_suffix(action->unblocked_count));
    g_autofree char *line = text_to_single_line(title, 0);
    g_autoptr(GPtrArray) statements = action_build_statements(action->nodes);

    g_string_append(out, "  ");
    text_append_styled(out, layout->use_color, STYLE_BOLD, line);
    g_string_append_c(out, '\n');
    append_advice_paragraphs(out, action->nodes, layout);
    if (action->shared_row_lockers->len)
        append_shared_row_warning(out, action->shared_row_lockers, layout);
    for (guint i = 0; i < statements->len; i++)
        append_statement(out, statements->pdata[i], layout);
}

static void append_cycle(GString *out, const LockAnalysis *analysis, const GArray *cycle,
                         const LocksLayout *layout)
{
    g_auto(DiagnosedCycle) diagnosed = cycle_diagnose(cycle, lock_analysis_shows_values(analysis));
    const GPtrArray *edges = diagnosed.edges;
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    Cause cause = diagnosed.diagnosis.cause;
    g_auto(Advice) advice = advice_build_for_cycle(edges, &diagnosed.diagnosis);
    g_autofree char *title = g_strdup_printf("Deadlock, not broken yet%s%s", cause ? ": " : "",
                                             cause ? advice_get_title(edges, cause) : "");
    g_autofree char *detection_note =
        render_advice_template("cycle", TEMPLATE_VALUES("soft", cycle_is_soft(cycle) ? "yes" : ""));
    TextLayout indented = {layout->text.use_color, layout->text.columns, 2};

    text_append_styled(out, layout->text.use_color, STYLE_RED, title);
    g_string_append_c(out, '\n');
    if (layout->is_expanded || edges->len <= MAX_DRAWN_CYCLE_LENGTH)
        cycle_text_append(out, edges, &indented);
    cycle_text_append_paragraph(out, "", detection_note, &indented);
    cycle_text_append_advice(out, &advice, &indented);
    g_string_append_c(out, '\n');
    for (guint i = 0; i < cycle->len; i++)
        g_ptr_array_add(members, lock_analysis_get_node(
                                     analysis, g_array_index(cycle, CycleLink, i).wait->backend->index));
    locks_tree_append(out, analysis, members, layout);
}

static void append_component(GString *out, const LockAnalysis *analysis, const WaitComponent *component,
                             const LocksLayout *layout)
{
    guint action_count =
        layout->is_expanded ? component->actions->len : MIN(component->actions->len, MAX_LISTED_ACTIONS);

    locks_tree_append(out, analysis, component->roots, layout);
    for (guint i = 0; i < component->cycles->len; i++) {
        g_string_append(out, i || component->roots->len ? "\n" : "");
        append_cycle(out, analysis, component->cycles->pdata[i], layout);
    }
    g_string_append_c(out, '\n');
    for (guint i = 0; i < action_count; i++)
        append_action(out, component->actions->pdata[i], &layout->text);
}

static void append_note(GString *out, const char *section, const char *const *values,
                        const TextLayout *layout)
{
    g_autofree char *note = render_advice_template(section, values);

    g_string_append_c(out, '\n');
    cycle_text_append_paragraph(out, "Note: ", note, layout);
}

static void append_notes(GString *out, const LockAnalysis *analysis, const TextLayout *layout)
{
    const Snapshot *snapshot = lock_analysis_get_snapshot(analysis);
    g_autoptr(GHashTable) databases = g_hash_table_new(g_str_hash, g_str_equal);
    bool has_hidden_backend = false;

    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++) {
        const BlockingTreeNode *node = lock_analysis_get_node(analysis, i);
        const Lock *lock = node->wait ? lock_request_get_reported_request(node->wait)->lock : nullptr;
        const char *database = node->backend->database;

        has_hidden_backend |= node->backend->is_activity_hidden && (node->wait || node->blocked_count);
        if (lock && lock->relation && !lock->name && database &&
            g_strcmp0(database, snapshot_get_info(snapshot)->database) != 0 &&
            g_hash_table_add(databases, (gpointer)database))
            append_note(out, "other_database", TEMPLATE_VALUES("database", database), layout);
    }
    if (has_hidden_backend) {
        g_autofree char *grant = snapshot_build_grant_statement(snapshot);

        append_note(out, "hidden_sessions", TEMPLATE_VALUES("role", snapshot_get_info(snapshot)->role),
                    layout);
        g_string_append(out, "  ");
        append_statement(out, grant, layout);
    }
}

void locks_report_append_text(GString *out, const LockAnalysis *analysis, const LocksLayout *layout)
{
    guint shown_count = layout->is_expanded
                            ? lock_analysis_get_components(analysis)->len
                            : MIN(lock_analysis_get_components(analysis)->len, MAX_LISTED_COMPONENTS);
    guint omitted_count = 0;

    for (guint i = 0; i < lock_analysis_get_components(analysis)->len; i++) {
        const WaitComponent *component = lock_analysis_get_components(analysis)->pdata[i];

        if (i >= shown_count) {
            omitted_count += component->waiters->len;
            continue;
        }
        g_string_append(out, i ? "\n" : "");
        append_component(out, analysis, component, layout);
    }
    if (omitted_count)
        g_string_append_printf(out, "\n%u more wait%s in smaller blocking trees (--all lists them).\n",
                               omitted_count, omitted_count == 1 ? "s" : "");
    append_notes(out, analysis, &layout->text);
    if (lock_analysis_get_totals(analysis)->waiter_count && !lock_analysis_shows_values(analysis)) {
        g_string_append_c(out, '\n');
        text_append_styled(out, layout->text.use_color, STYLE_DIM, "Values are masked; --values shows them.");
        g_string_append_c(out, '\n');
    }
}

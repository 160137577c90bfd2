#include "command/check/export/spec_export.h"

#include "base/error.h"
#include "base/template.h"
#include "command/check/export/block.h"
#include "command/check/export/fixture.h"
#include "command/check/export/verify_export.h"
#include "command/check/report/check_format.h"
#include "render/timeline_format.h"
#include "sql/quote.h"

constexpr int COMMENT_COLUMNS = 100;
constexpr int MAX_COMMENT_LINES = 20;

typedef struct {
    const Verdict *verdict;
    const ExportOptions *options;
    const Finding *finding; /* nullptr for a replayed schedule without a finding */
    const Trace *trace;
    const Fixture *fixture;
    const ExportedSteps *exported_steps;
    GString *permutation;
} ExportContext;

static void append_part(GString *out, const char *part, const char *const *values)
{
    g_autofree char *text = template_get_part("export.spec", part);

    template_append(out, text, nullptr, values);
    g_string_append_c(out, '\n');
}

static char *quote_spec_name(const char *name)
{
    g_autofree char *padded_name = g_strdup_printf(" %s ", name);
    bool is_plain = g_regex_match_simple("^[A-Za-z_][A-Za-z0-9_]*$", name, G_REGEX_RAW, 0) &&
                    !strstr(" notices permutation session setup step teardown ", padded_name);

    return is_plain ? g_strdup(name) : sql_quote_name(name);
}

static void append_comment(GString *out, const char *text)
{
    g_auto(GStrv) lines = timeline_wrap_text(text, COMMENT_COLUMNS, MAX_COMMENT_LINES);

    for (char **line = lines; *line; line++)
        g_string_append_printf(out, "# %*s%s\n", (int)MIN(strspn(text, " "), 2), "", *line);
}

static void append_heading(GString *out, const ExportContext *export)
{
    const Finding *finding = export->finding;
    g_autofree char *scenario_title =
        check_format_title(export->verdict->scenario->path, export->verdict->isolation);
    g_autofree char *title =
        g_strdup_printf("From %s: %s.", scenario_title, finding ? finding->title : "one schedule");

    append_comment(out, title);
    if (finding)
        append_comment(out, finding->advice.explanation);
    for (guint i = 0; finding && i < finding->evidence->len; i++)
        append_comment(out, finding->evidence->pdata[i]);
    append_part(out, "heading",
                TEMPLATE_VALUES(
                    "deadlocks", template_format_flag(export->exported_steps->victims), "unordered_wakeup",
                    template_format_flag(export->exported_steps->has_unordered_wakeup), "more_findings",
                    !export->verdict->replayed && findings_count_failing(export->verdict->findings) > 1
                        ? "yes"
                        : nullptr));
}

static void append_step(GString *out, const char *name, const char *sql)
{
    g_autofree char *quoted_name = quote_spec_name(name);

    g_string_append_printf(out, "step %s { %s }\n", quoted_name, sql);
}

static void append_session(GString *out, const ExportContext *export, int actor, bool is_for_isolationtester)
{
    g_autofree char *name = quote_spec_name(scenario_get_actor_name(export->verdict->scenario, actor));
    g_autofree char *role = export->options->role ? sql_quote_name(export->options->role) : nullptr;
    g_autoptr(GString) setup = g_string_new(nullptr);
    Isolation isolation = export->verdict->isolation;

    /* The backend that runs deadlock detection first becomes the victim. */
    if (is_for_isolationtester && export->exported_steps->victims & ACTOR_BIT(actor))
        g_string_append(setup, "SET deadlock_timeout = '1ms'; ");
    if (is_for_isolationtester && export->trace->stuck_actors & ACTOR_BIT(actor))
        g_string_append(setup, "SET application_name = 'pgtangle_stuck'; ");
    if (isolation)
        g_string_append_printf(setup, "SET default_transaction_isolation = '%s'; ",
                               isolation_get_name(isolation));
    if (role)
        g_string_append_printf(setup, "SET SESSION AUTHORIZATION %s; ", role);
    g_string_append_printf(out, "\nsession %s\n", name);
    if (setup->len > 0)
        g_string_append_printf(out, "setup { %s}\n", setup->str);
    for (guint i = 0; i < export->exported_steps->list->len; i++) {
        const ExportedStep *exported = &g_array_index(export->exported_steps->list, ExportedStep, i);

        if (exported->actor == actor)
            append_step(out, exported->name, exported->sql);
    }
    if (is_for_isolationtester && export->exported_steps->actors_in_transaction & ACTOR_BIT(actor))
        g_string_append(out, "teardown { ROLLBACK; }\n");
}

/* The schedule of another finding may also show the anomaly. */
static bool has_anomaly(const Verdict *verdict)
{
    for (guint i = 0; i < verdict->findings->findings->len; i++) {
        if (((const Finding *)verdict->findings->findings->pdata[i])->violation.kind == FINDING_ANOMALY)
            return true;
    }
    return false;
}

/* Appends a session that queries the invariants and the data, or cancels the actors that would wait forever.
 */
static void append_final_session(GString *out, const ExportContext *export)
{
    const GPtrArray *invariants = export->fixture->invariants, *tables = export->trace->diff->tables;
    bool shows_data = !export->finding || has_anomaly(export->verdict);
    g_autoptr(GString) steps = g_string_new(nullptr);

    for (guint i = 0; !export->trace->stuck_actors && i < invariants->len + (shows_data ? tables->len : 0);
         i++) {
        bool is_invariant = i < invariants->len;
        const char *table =
            is_invariant ? nullptr : ((const TableDiff *)tables->pdata[i - invariants->len])->name;
        g_autofree char *name = is_invariant ? g_strdup_printf("invariant%u", i + 1)
                                             : g_strdup_printf("data%u", i + 1 - invariants->len);
        g_autofree char *query = is_invariant
                                     ? g_strdup(invariants->pdata[i])
                                     : g_strdup_printf("SELECT * FROM %s r ORDER BY ROW(r.*)::text", table);
        g_autofree char *sql = block_escape_sql(query, true, (SourceLocation){}, nullptr);

        g_string_append_printf(steps, "step %s { %s; }\n", name, sql);
        g_string_append_printf(export->permutation, "  %s\n", name);
    }
    if (export->trace->stuck_actors) {
        append_part(steps, "cancel", TEMPLATE_VALUES(nullptr));
        g_string_append(export->permutation, "  cancel\n");
    }
    if (steps->len > 0)
        g_string_append_printf(out, "\nsession pgtangle\n%s", steps->str);
}

static void append_teardown(GString *out, const GPtrArray *drops)
{
    if (drops->len == 0)
        return;
    g_string_append(out, "\nteardown\n{\n");
    for (guint i = drops->len; i-- > 0;)
        g_string_append_printf(out, "  %s;\n", (char *)drops->pdata[i]);
    g_string_append(out, "}\n");
}

/* `is_for_isolationtester` is false for the verification run, which pgtangle executes itself. */
static void append_spec(GString *out, const ExportContext *export, bool is_for_isolationtester)
{
    const Fixture *fixture = export->fixture;

    g_string_truncate(export->permutation, 0);
    for (guint i = 0; i < export->exported_steps->list->len; i++) {
        const ExportedStep *exported = &g_array_index(export->exported_steps->list, ExportedStep, i);
        g_autofree char *name = quote_spec_name(exported->name);
        bool is_stuck = is_for_isolationtester && exported->source && !exported->source->is_completed;

        g_string_append_printf(export->permutation, "  %s%s\n", name, is_stuck ? "(cancel)" : "");
    }
    if (is_for_isolationtester)
        append_heading(out, export);
    for (guint i = 0; i < fixture->invariants->len; i++)
        g_string_append_printf(out, "# invariant: %s\n", (char *)fixture->invariants->pdata[i]);
    g_string_append_c(out, '\n');
    for (guint i = 0; i < fixture->setups->len; i++)
        g_string_append_printf(out, "setup { %s }\n", (char *)fixture->setups->pdata[i]);
    append_teardown(out, fixture->drops);
    for (int actor = 0; actor < (int)export->verdict->scenario->actors->len; actor++)
        append_session(out, export, actor, is_for_isolationtester);
    if (is_for_isolationtester)
        append_final_session(out, export);
    g_string_append_printf(out, "\npermutation\n%s", export->permutation->str);
}

static bool export_schedule(GString *out, const Verdict *verdict, const ExportOptions *options,
                            const Finding *finding, GError **error)
{
    g_auto(Fixture) fixture = {};
    g_auto(ExportedSteps) exported_steps = {};
    g_autoptr(GString) permutation = g_string_new(nullptr), verification_spec = g_string_new(nullptr);
    const Trace *trace = finding ? finding->trace : verdict->replayed;
    gint64 deadline = g_get_monotonic_time() + options->timeout_us;

    if (!exported_steps_build(&exported_steps, trace, verdict, finding ? finding->last_move : G_MAXINT,
                              error) ||
        !fixture_build(&fixture, verdict->scenario, options->server, deadline, error))
        return false;
    for (guint i = 0; i < exported_steps.list->len; i++) {
        const ExportedStep *exported = &g_array_index(exported_steps.list, ExportedStep, i);

        if (exported->source && exported->source->is_committed && !step_has_failed(exported->source))
            fixture_record_creation(&fixture, exported->source->sql);
    }

    ExportContext export = {verdict, options, finding, trace, &fixture, &exported_steps, permutation};

    append_spec(verification_spec, &export, false);
    if (!verify_export(verification_spec->str, &exported_steps, trace, options->server, deadline, error))
        return false;
    append_spec(out, &export, true);
    return true;
}

bool spec_export(GString *out, const Verdict *verdict, const ExportOptions *options, GError **error)
{
    const GPtrArray *findings = verdict->findings->findings;
    g_autoptr(GError) first_error = nullptr;

    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];

        if (!finding->is_note &&
            export_schedule(out, verdict, options, finding, first_error ? nullptr : &first_error))
            return true;
    }
    if (!first_error && (!verdict->replayed || export_schedule(out, verdict, options, nullptr, &first_error)))
        return true;
    g_propagate_prefixed_error(error, g_steal_pointer(&first_error), "cannot export it: ");
    return false;
}

#include "command/scan/scan_result.h"

#include "base/hash.h"
#include "base/text.h"
#include "command/scan/common_frame.h"
#include "command/scan/enclosing_class.h"
#include "engine/oracle/finding_locations.h"
#include "sql/normalize.h"

constexpr int MAX_SQL_COLUMNS = 120;

/* The statements of one actor that take part in a finding. */
typedef struct {
    CommonFrame frames;
    int step_count;
    guint64 sql_hash;
} Participation;

static void free_finding(gpointer data)
{
    ScanFinding *finding = data;

    g_free(finding->id);
    g_free(finding->display_name);
    g_free(finding->operations_description);
    g_free(finding->saved_path);
    g_strfreev(finding->functions);
    pair_search_unref(finding->pair);
    g_free(finding);
}

void scan_result_init(ScanResult *result)
{
    *result =
        (ScanResult){.operation_copies = g_ptr_array_new_with_free_func((GDestroyNotify)scan_operation_free),
                     .findings = g_ptr_array_new_with_free_func(free_finding),
                     .notes = g_ptr_array_new_with_free_func(note_free)};
}

void scan_result_clear(ScanResult *result)
{
    g_clear_pointer(&result->findings, g_ptr_array_unref);
    g_clear_pointer(&result->notes, g_ptr_array_unref);
    g_clear_pointer(&result->operation_copies, g_ptr_array_unref);
    g_clear_pointer(&result->inventory, inventory_free);
    g_clear_pointer(&result->baseline, g_hash_table_unref);
    g_free(result->interruption);
}

/* One race can show as wrong data in one schedule, and as an error in another. */
static const char *get_category(const Finding *finding)
{
    FindingKind kind = finding->violation.kind;

    return kind == FINDING_ANOMALY || kind == FINDING_ERROR ? "race" : finding_get_kind_name(kind);
}

static void find_participations(const Finding *finding, Participation participations[2])
{
    g_autoptr(GPtrArray) steps = finding_list_steps(finding);

    for (guint i = 0; i < steps->len; i++) {
        const Step *step = steps->pdata[i];
        Participation *participation = &participations[step->actor];
        g_autofree char *normalized_sql = sql_normalize(step->sql);
        guint64 sql_hash = hash_text(0, normalized_sql);

        if (participation->step_count++ == 0)
            participation->sql_hash = sql_hash;
        if (step->stack && step->stack == participation->frames.stack && sql_hash != participation->sql_hash)
            common_frame_skip_helper(&participation->frames);
        common_frame_add(&participation->frames, step->stack);
    }
}

static char *format_function(const SourceFrame *frame, const ScanOperation *operation, guint64 sql_hash)
{
    if (!frame->file)
        return g_strdup_printf("\"%s\"", operation->name);
    if (source_frame_is_anonymous(frame))
        return g_strdup_printf("%s:%s#%06x", frame->file, frame->function, (unsigned)(sql_hash & 0xffffff));

    g_autofree char *name = source_frame_qualify_function(frame);

    return g_strdup_printf("%s:%s", frame->file, name);
}

static char *format_display_name(const SourceFrame *frame, const ScanOperation *operation)
{
    if (!frame->file)
        return g_strdup_printf("\"%s\"", operation->name);
    return source_frame_is_anonymous(frame) ? g_strdup_printf("%s:%d", frame->file, frame->line)
                                            : source_frame_qualify_function(frame);
}

/* In a write skew of two functions, each has acted on a read that the other one has invalidated, so the fix
 * concerns both. */
static bool is_skew_of_two_functions(const ScanFinding *entry)
{
    const ScanOperation *const *operations = entry->pair->operations;

    return g_strcmp0(entry->finding->cause, "write_skew") == 0 &&
           operations[0]->function_id != operations[1]->function_id &&
           operations[0]->footprint->statement_count >= 2 && operations[1]->footprint->statement_count >= 2;
}

/* A library may send statements for the test directly, as a form's save() does, before it calls the
 * application. If no statement of the finding is the application's, identifies it by its last one, and
 * returns true. */
static bool identify_library_statement(ScanFinding *entry)
{
    g_autoptr(GPtrArray) steps = finding_list_steps(entry->finding);

    for (guint i = 0; i < steps->len; i++) {
        if (((const Step *)steps->pdata[i])->stack)
            return false;
    }
    if (!entry->pair->runs_code || steps->len == 0)
        return false;

    g_autofree char *sql = sql_normalize(((const Step *)steps->pdata[steps->len - 1])->sql);
    g_autofree char *sql_line = text_to_single_line(sql, MAX_SQL_COLUMNS);

    entry->display_name = g_strdup_printf("\"%s\"", sql_line);
    entry->functions = g_strdupv((char *[]){entry->display_name, nullptr});
    entry->id = g_strjoin(" ", get_category(entry->finding), entry->display_name, nullptr);
    entry->location = entry->pair->operations[1]->test;
    return true;
}

/* Sets the members that name the functions at fault. */
static void identify_functions(ScanFinding *entry)
{
    Participation participations[2] = {};
    char *functions[3] = {};
    char *display_names[3] = {};
    int count = 0;

    find_participations(entry->finding, participations);
    for (int actor = 0; actor < 2; actor++) {
        const ScanOperation *operation = entry->pair->operations[actor];
        const SourceFrame *frame = common_frame_get(&participations[actor].frames);

        /* In a race, an actor with a single statement has only changed what the other one relied on. */
        if (!entry->finding->cycle && !is_skew_of_two_functions(entry) &&
            participations[actor].step_count < 2 && participations[!actor].step_count >= 2)
            continue;
        frame = frame && participations[actor].step_count >= 2 ? frame : &operation->function;

        g_autofree char *function = format_function(frame, operation, participations[actor].sql_hash);

        if (g_strcmp0(function, functions[0]) == 0)
            continue;
        entry->location = count == 0 ? *frame : entry->location;
        functions[count] = g_steal_pointer(&function);
        display_names[count++] = format_display_name(frame, operation);
    }

    bool is_reversed = count == 2 && strcmp(functions[0], functions[1]) > 0;

    entry->functions =
        g_memdup2((char *[]){functions[is_reversed], functions[!is_reversed], nullptr}, sizeof functions);
    entry->display_name = g_strjoinv(" and ", display_names);
    entry->id =
        g_strjoin(" ", get_category(entry->finding), entry->functions[0], entry->functions[1], nullptr);
    g_free(display_names[0]);
    g_free(display_names[1]);
}

/* Identifies a migration's finding by the migration's statement if that blocks or deadlocks, and otherwise by
 * the application's function. */
static void identify_migration_step(ScanFinding *entry)
{
    const ScanOperation *operation = entry->pair->operations[0];
    const Finding *finding = entry->finding;
    const Step *step = finding->violation.step;
    bool is_migration_step = step && step->actor == scenario_get_migration_actor(entry->pair->scenario);
    g_autofree char *sql = is_migration_step ? sql_normalize(step->sql) : nullptr;
    g_autofree char *application_function =
        format_function(&operation->function, operation, operation->fingerprint);
    g_autofree char *sql_line = sql ? text_to_single_line(sql, MAX_SQL_COLUMNS) : nullptr;

    entry->functions = g_new0(char *, 2);
    entry->functions[0] =
        g_strdup_printf("migration:%s %s", finding->cause, sql ? sql_line : application_function);
    entry->id = g_strjoin(" ", get_category(finding), entry->functions[0], nullptr);
    entry->display_name = format_display_name(&operation->function, operation);
    entry->location = is_migration_step && step->location.file
                          ? (SourceFrame){step->location.file, step->location.line, nullptr}
                          : operation->function;
}

static void append_origin(GString *text, const ScanOperation *operation)
{
    const SourceFrame *test = &operation->test;
    g_autofree char *description = scan_operation_describe(operation);

    g_string_append(text, description);
    if (test->file)
        g_string_append_printf(text, ", as called at %s:%d", test->file, test->line);
    if (test->file && g_str_has_prefix(test->function, "test"))
        g_string_append_printf(text, " in %s", test->function);
}

static char *describe_operations(const PairSearch *pair)
{
    bool is_self_pair = pair->operations[0] == pair->operations[1];
    GString *text = g_string_new(
        is_self_pair && scenario_get_migration_actor(pair->scenario) < 0 ? "a and b are both " : "a is ");

    append_origin(text, pair->operations[0]);
    if (!is_self_pair)
        append_origin(g_string_append(text, ". b is "), pair->operations[1]);
    g_string_append(text, pair->operations[1]->test.file ? ". The data is that test's." : ".");
    return g_string_free(text, FALSE);
}

/* A lower rank is more severe. An anomaly ranks first, since it raises no error in production. If a call
 * fails in its run, it ranks after the error, which is what production shows. */
static int get_severity_rank(const ScanFinding *entry)
{
    constexpr int RANK_COUNT = 4;
    FindingKind kind = entry->finding->violation.kind;
    const ProcessResult *results = entry->finding->trace->process_results;
    int anomaly_rank = results[0].status != 0 || results[1].status != 0 ? 3 : 0;

    return (entry->is_confirmed ? 0 : RANK_COUNT) + (kind == FINDING_ANOMALY ? anomaly_rank
                                                     : kind == FINDING_ERROR ? 2
                                                                             : 1);
}

static void add_other_result_to_evidence(const ScanFinding *entry, const ScanFinding *other)
{
    static const char prefix[] = "Another schedule of this code gives: ";
    GPtrArray *evidence = entry->finding->evidence;

    if (!other->is_confirmed || other->finding->violation.kind == entry->finding->violation.kind)
        return;
    for (guint i = 0; i < evidence->len; i++) {
        if (g_str_has_prefix(evidence->pdata[i], prefix))
            return;
    }
    g_ptr_array_add(evidence, g_strconcat(prefix, other->finding->title, nullptr));
}

const ScanFinding *scan_result_add_finding(ScanResult *result, PairSearch *pair, Finding *finding,
                                           bool is_confirmed)
{
    ScanFinding *entry = g_new(ScanFinding, 1);

    *entry = (ScanFinding){.pair = g_rc_box_acquire(pair),
                           .finding = finding,
                           .is_confirmed = is_confirmed,
                           .is_decidable = !pair->runs_code && pair->operations[0]->runs_code &&
                                           pair->operations[1]->runs_code};
    if (scenario_get_migration_actor(pair->scenario) >= 0)
        identify_migration_step(entry);
    else if (!identify_library_statement(entry))
        identify_functions(entry);
    entry->is_accepted = result->baseline && g_hash_table_contains(result->baseline, entry->id);
    for (guint i = 0; i < result->findings->len; i++) {
        ScanFinding *known = result->findings->pdata[i];

        if (strcmp(known->id, entry->id) != 0)
            continue;
        known->is_decidable &= entry->is_decidable;
        entry->is_decidable = known->is_decidable;
        if (get_severity_rank(known) <= get_severity_rank(entry)) {
            add_other_result_to_evidence(known, entry);
            free_finding(entry);
            return known;
        }
        add_other_result_to_evidence(entry, known);
        g_ptr_array_remove_index(result->findings, i);
        break;
    }
    entry->operations_description = describe_operations(pair);
    g_ptr_array_insert(finding->evidence, 0, g_strdup(entry->operations_description));
    g_ptr_array_add(result->findings, entry);
    return entry;
}

void scan_result_remove_candidates(ScanResult *result, const ScanOperation *first,
                                   const ScanOperation *second)
{
    for (guint i = result->findings->len; i-- > 0;) {
        const ScanFinding *entry = result->findings->pdata[i];

        if (!entry->is_confirmed && entry->is_decidable && entry->pair->operations[0] == first &&
            entry->pair->operations[1] == second)
            g_ptr_array_remove_index(result->findings, i);
    }
}

static bool pair_contains_function(const PairSearch *pair, const ScanOperation *operation)
{
    return pair->operations[0]->function_id == operation->function_id ||
           pair->operations[1]->function_id == operation->function_id;
}

/* A function that conflicts with itself explains its conflicts with other functions. */
static bool is_root_cause_of(const ScanFinding *cause, const ScanFinding *other)
{
    if (cause == other || cause->functions[1] || (!cause->is_confirmed && other->is_confirmed) ||
        strcmp(get_category(cause->finding), get_category(other->finding)) != 0)
        return false;
    return g_strv_contains((const char *const *)other->functions, cause->functions[0]) ||
           (cause->is_confirmed && !other->is_confirmed &&
            cause->pair->operations[0]->function_id == cause->pair->operations[1]->function_id &&
            pair_contains_function(other->pair, cause->pair->operations[0]));
}

static gint compare_findings(gconstpointer a, gconstpointer b)
{
    const ScanFinding *first = *(const ScanFinding *const *)a;
    const ScanFinding *second = *(const ScanFinding *const *)b;
    int difference = get_severity_rank(first) - get_severity_rank(second);

    return difference != 0 ? difference : strcmp(first->id, second->id);
}

void scan_result_merge_findings(ScanResult *result)
{
    GPtrArray *findings = result->findings;

    for (guint i = findings->len; i-- > 0;) {
        for (guint j = 0; j < findings->len; j++) {
            if (is_root_cause_of(findings->pdata[j], findings->pdata[i])) {
                g_ptr_array_remove_index(findings, i);
                break;
            }
        }
    }
    g_ptr_array_sort(findings, compare_findings);
}

void scan_result_add_note(ScanResult *result, const char *kind, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    g_ptr_array_add(result->notes, g_memdup2(&(Note){kind, g_strdup_vprintf(format, values)}, sizeof(Note)));
    va_end(values);
}

int scan_result_count_findings(const ScanResult *result, bool is_confirmed)
{
    int count = 0;

    for (guint i = 0; i < result->findings->len; i++) {
        const ScanFinding *entry = result->findings->pdata[i];

        count += !entry->is_accepted && entry->is_confirmed == is_confirmed;
    }
    return count;
}

bool scan_result_is_complete(const ScanResult *result)
{
    return !result->interruption && result->unsearched_count == 0 && result->interrupted_count == 0;
}

CheckResult scan_result_get_verdict(const ScanResult *result)
{
    if (scan_result_count_findings(result, true) > 0)
        return RESULT_FAIL;
    return scan_result_is_complete(result) && scan_result_count_findings(result, false) == 0
               ? RESULT_PASS
               : RESULT_INCOMPLETE;
}

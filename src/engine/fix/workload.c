#include "engine/fix/workload.h"

#include "base/hash.h"
#include "engine/oracle/history.h"
#include "engine/oracle/race.h"
#include "engine/script/script_actor.h"

/* Of one execution of a statement. */
constexpr int MAX_STATEMENT_OPERATIONS = 200;

static void statement_free(gpointer statement)
{
    g_ptr_array_unref(((CodeStatement *)statement)->operations);
    g_free(statement);
}

static void actor_code_free(gpointer code)
{
    g_ptr_array_unref(((ActorCode *)code)->statements);
    g_free(code);
}

void workload_free(Workload *workload)
{
    g_ptr_array_unref(workload->actor_codes);
    g_ptr_array_unref(workload->traces);
    g_clear_pointer(&workload->catalog, catalog_free);
    g_hash_table_unref(workload->causes);
    g_hash_table_unref(workload->sqlstates);
    g_array_unref(workload->awaited_relations);
    g_free(workload);
}

bool workload_has_cause(const Workload *workload, const char *cause)
{
    return g_hash_table_contains(workload->causes, cause);
}

bool workload_has_sqlstate(const Workload *workload, const char *sqlstate)
{
    return g_hash_table_contains(workload->sqlstates, sqlstate);
}

bool workload_is_spec(const Workload *workload)
{
    g_autofree char *path = g_ascii_strdown(workload->scenario->path, -1);

    return g_str_has_suffix(path, ".spec");
}

bool operation_is_rowless(const Operation *operation)
{
    return operation->relation == 0 ||
           (operation->kind == OPERATION_LOCK && operation->lock.target > TARGET_KEY);
}

bool operation_modifies(const Operation *operation)
{
    if (operation->kind != OPERATION_LOCK)
        return operation->kind == OPERATION_WRITE || operation->kind == OPERATION_WRITE_QUERY;
    if (operation->lock.target == TARGET_ROW)
        return row_lock_mode_from_tuple_lock(operation->lock.mode) > ROW_LOCK_KEY_SHARE;
    return operation->lock.target == TARGET_RELATION && operation->lock.mode > LOCK_ROW_EXCLUSIVE;
}

/* Maps the steps of all traces to their statements. */
typedef struct {
    Workload *workload;
    GHashTable *statements; /* a script's statement_id, or a program's step id -> CodeStatement */
    GPtrArray *line_starts;
} StatementIndex;

static CodeStatement *add_statement(ActorCode *code, const char *text, int position)
{
    CodeStatement *statement = g_new(CodeStatement, 1);

    *statement = (CodeStatement){
        .code = code, .text = text, .offset = -1, .position = position, .operations = g_ptr_array_new()};
    g_ptr_array_add(code->statements, statement);
    return statement;
}

/* Returns the offset of `source`, which starts at `location` and not before `min_offset`, or -1. */
static gssize find_offset(const StatementIndex *index, const char *source, SourceLocation location,
                          gssize min_offset)
{
    const char *text = index->workload->text;

    if (!text || g_strcmp0(location.file, index->workload->scenario->path) != 0 || location.line < 1 ||
        (guint)location.line > index->line_starts->len)
        return -1;

    const char *line = index->line_starts->pdata[location.line - 1];

    for (const char *start = MAX(line, text + min_offset), *end = strchrnul(line, '\n'); start < end;
         start++) {
        if (g_str_has_prefix(start, source))
            return start - text;
    }
    return -1;
}

static void add_script_statements(StatementIndex *index, ActorCode *code, const Script *script,
                                  bool is_session_setup)
{
    int count = script ? script_get_statement_count(script) : 0;
    gssize min_offset = 0;

    for (int i = 0; i < count; i++) {
        CodeStatement *statement =
            add_statement(code, script_get_source(script, i), is_session_setup ? i - count : i);
        Request request = {.kind = STEP_STATEMENT,
                           .identity = script_actor_get_identity(is_session_setup, i)};

        statement->offset = find_offset(index, statement->text, script_get_location(script, i), min_offset);
        min_offset = statement->offset < 0 ? min_offset : statement->offset + (gssize)strlen(statement->text);
        for (int actor = -1; (actor = g_bit_nth_lsf(code->actors, actor)) >= 0;)
            g_hash_table_insert(index->statements, HASH_KEY(driver_get_statement_id(actor, &request)),
                                statement);
    }
}

static bool is_application_statement(const Step *step)
{
    return step->kind == STEP_STATEMENT && !step->is_auxiliary;
}

/* Returns the trace in which `actor` commits the most statements. */
static const Trace *find_longest_trace(const Workload *workload, int actor)
{
    const Trace *longest = nullptr;
    int max_count = -1;

    for (guint i = 0; i < workload->traces->len; i++) {
        const Trace *trace = workload->traces->pdata[i];
        int count = 0;

        for (guint j = 0; j < trace->steps->len; j++) {
            const Step *step = trace->steps->pdata[j];

            count += step->actor == actor && is_application_statement(step) && step->is_committed;
        }
        longest = count > max_count ? trace : longest;
        max_count = MAX(max_count, count);
    }
    return longest;
}

static void add_program_statements(StatementIndex *index, ActorCode *code, int actor)
{
    const GPtrArray *steps = find_longest_trace(index->workload, actor)->steps;
    const Step *transaction_start = nullptr;
    int transaction = 0;

    for (guint i = 0; i < steps->len; i++) {
        const Step *step = steps->pdata[i];

        if (step->actor != actor || !is_application_statement(step))
            continue;

        CodeStatement *statement = add_statement(code, step->sql, (int)i);

        transaction += step->first_in_transaction != transaction_start;
        transaction_start = step->first_in_transaction;
        statement->step = step;
        statement->transaction = transaction;
        g_hash_table_insert(index->statements, HASH_KEY(step->id), statement);
    }
}

static void add_actor_codes(StatementIndex *index)
{
    const GPtrArray *actors = index->workload->scenario->actors;

    for (int first = 0, end = 0; first < (int)actors->len; first = end) {
        const ScenarioActor *actor = actors->pdata[first];
        ActorCode *code = g_new(ActorCode, 1);

        *code = (ActorCode){.is_program = !actor->script,
                            .statements = g_ptr_array_new_with_free_func(statement_free)};
        do
            code->actors |= ACTOR_BIT(end++);
        while (actor->script && end < (int)actors->len &&
               ((const ScenarioActor *)actors->pdata[end])->script == actor->script);
        g_ptr_array_add(index->workload->actor_codes, code);
        if (code->is_program)
            add_program_statements(index, code, first);
        add_script_statements(index, code, actor->session_setup, true);
        add_script_statements(index, code, actor->script, false);
    }
}

static CodeStatement *find_statement(const StatementIndex *index, const Step *step)
{
    const ScenarioActor *actor = index->workload->scenario->actors->pdata[step->actor];

    return g_hash_table_lookup(index->statements, HASH_KEY(actor->script ? step->statement_id : step->id));
}

/* Returns a map from each step to its statement. An implicit commit belongs to the statement before it. */
static GHashTable *observe_steps(const StatementIndex *index, const Trace *trace)
{
    GHashTable *statements_by_step = g_hash_table_new(nullptr, nullptr);
    CodeStatement *latest_statements[MAX_ACTORS] = {};

    for (guint i = 0; i < trace->steps->len; i++) {
        Step *step = trace->steps->pdata[i];
        CodeStatement *statement =
            step->kind == STEP_SYNC ? latest_statements[step->actor] : find_statement(index, step);

        latest_statements[step->actor] = statement;
        if (!statement)
            continue;
        g_hash_table_insert(statements_by_step, step, statement);
        statement->effects |= step->effects;
        if (!statement->step) {
            const CodeStatement *first = find_statement(index, step->first_in_transaction);

            statement->step = step;
            statement->transaction = (first ? first : statement)->position;
        }
    }
    return statements_by_step;
}

static void observe_operations(const StatementIndex *index, const Trace *trace)
{
    g_autoptr(GHashTable) statements_by_step = observe_steps(index, trace);
    const Step *latest_steps[MAX_ACTORS] = {};
    int operation_counts[MAX_ACTORS] = {};

    for (guint i = 0; i < trace->operations->len; i++) {
        Operation *operation = trace->operations->pdata[i];
        int actor = operation->step->actor;
        CodeStatement *statement = g_hash_table_lookup(statements_by_step, operation->step);
        Table *table = catalog_get_table(index->workload->catalog, operation->relation);
        const RowChange *change = operation->kind == OPERATION_WRITE ? operation->write.change : nullptr;

        operation_counts[actor] = operation->step == latest_steps[actor] ? operation_counts[actor] + 1 : 0;
        latest_steps[actor] = operation->step;
        if (statement && operation_counts[actor] < MAX_STATEMENT_OPERATIONS)
            g_ptr_array_add(statement->operations, operation);
        if (!table)
            continue;
        table->accessors |= ACTOR_BIT(actor);
        table->writers |= operation_modifies(operation) ? ACTOR_BIT(actor) : 0;
        if (change && change->has_version[VERSION_OLD] && change->has_version[VERSION_NEW])
            table->updated_columns |= row_change_get_modified_columns(change);
    }
}

static void remove_unobserved_statements(ActorCode *code)
{
    GPtrArray *statements = code->statements;
    guint count = 0;

    for (guint i = 0; i < statements->len; i++) {
        CodeStatement *statement = statements->pdata[i];

        if (statement->step) {
            statements->pdata[i] = statements->pdata[count];
            statements->pdata[count++] = statement;
        }
    }
    g_ptr_array_set_size(statements, (int)count);
}

static void observe_traces(Workload *workload)
{
    g_autoptr(GHashTable) statements = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GPtrArray) line_starts = g_ptr_array_new();
    StatementIndex index = {workload, statements, line_starts};

    for (const char *line = workload->text; line && *line; line += *line == '\n') {
        g_ptr_array_add(line_starts, (gpointer)line);
        line = strchrnul(line, '\n');
    }
    add_actor_codes(&index);
    for (guint i = 0; i < workload->traces->len; i++)
        observe_operations(&index, workload->traces->pdata[i]);
    for (guint i = 0; i < workload->actor_codes->len; i++)
        remove_unobserved_statements(workload->actor_codes->pdata[i]);
}

/* Returns true if the relation is a known table. */
static bool mark_conflict(const Workload *workload, guint32 relation)
{
    Table *table = catalog_get_table(workload->catalog, relation);

    if (table)
        table->is_in_conflict = true;
    return table != nullptr;
}

static bool mark_wait(Workload *workload, const LockWait *wait)
{
    GArray *relations = workload->awaited_relations;
    bool is_new = wait->type == LOCK_TAG_RELATION && catalog_get_table(workload->catalog, wait->relation);

    for (guint i = 0; i < relations->len; i++)
        is_new &= g_array_index(relations, guint32, i) != wait->relation;
    if (is_new)
        g_array_append_val(relations, wait->relation);
    workload->has_advisory_conflict |= wait->type == LOCK_TAG_ADVISORY;
    return mark_conflict(workload, wait->request ? wait->request->relation : wait->relation) ||
           wait->type == LOCK_TAG_ADVISORY;
}

static bool mark_race(Workload *workload, const Finding *finding)
{
    const Violation *violation = &finding->violation;
    g_autoptr(History) history =
        history_new(finding->trace, violation->kind == FINDING_ERROR ? violation->step : nullptr);
    Race race = race_classify(finding->trace, violation);

    for (guint i = 0; i < history->anti_dependencies->len; i++)
        mark_conflict(workload, g_array_index(history->anti_dependencies, AntiDependency, i).read->relation);
    workload->has_race = true;
    workload->has_phantom_race |= race.write && race.write->kind == OPERATION_WRITE &&
                                  !race.write->write.change->has_version[VERSION_OLD];
    workload->has_multi_transaction_race |=
        race.is_between_transactions || g_str_equal(finding->cause, "split_work") ||
        (race.dependent_operation &&
         race.read->step->first_in_transaction != race.dependent_operation->step->first_in_transaction);
    return race.dependent_operation && mark_conflict(workload, race.dependent_operation->relation);
}

static void mark_finding(Workload *workload, const Finding *finding)
{
    const GPtrArray *steps = finding->trace->steps;
    const GPtrArray *tables = workload->catalog->tables;
    bool is_wait = finding->violation.kind == FINDING_DEADLOCK || finding->violation.kind == FINDING_STUCK;
    bool is_located = !is_wait && mark_race(workload, finding);

    g_hash_table_add(workload->causes, (gpointer)finding->cause);
    if (finding->sqlstate)
        g_hash_table_add(workload->sqlstates, (gpointer)finding->sqlstate);
    workload->has_deadlock |= is_wait;
    for (guint i = 0; i < steps->len; i++) {
        const Step *step = steps->pdata[i];

        workload->has_advisory_conflict |= (step->effects & EFFECT_FAILS_TRY_LOCK) != 0;
        for (guint j = 0; step->waits && j < step->waits->len; j++)
            is_located |= mark_wait(workload, step->waits->pdata[j]) && is_wait;
    }
    /* If the finding identifies no table, any table that one actor modifies and another uses may matter. */
    for (guint i = 0; !is_located && i < tables->len; i++) {
        Table *table = tables->pdata[i];

        table->is_in_conflict |= table->writers && __builtin_popcount(table->accessors) > 1;
    }
}

Workload *workload_new(Sandbox *sandbox, const Scenario *scenario, const char *text, const Findings *findings,
                       GPtrArray *serial_traces, GError **error)
{
    g_autoptr(Workload) workload = g_new(Workload, 1);
    g_autoptr(GPtrArray) failures = g_ptr_array_new();

    *workload = (Workload){.scenario = scenario,
                           .text = text,
                           .traces = g_ptr_array_ref(serial_traces),
                           .actor_codes = g_ptr_array_new_with_free_func(actor_code_free),
                           .causes = g_hash_table_new(g_str_hash, g_str_equal),
                           .sqlstates = g_hash_table_new(g_str_hash, g_str_equal),
                           .awaited_relations = g_array_new(FALSE, FALSE, sizeof(guint32))};
    for (guint i = 0; i < findings->findings->len; i++) {
        Finding *finding = findings->findings->pdata[i];

        if (!finding->is_note) {
            g_ptr_array_add(failures, finding);
            g_ptr_array_add(workload->traces, trace_ref(finding->trace));
        }
    }
    workload->catalog = catalog_read(sandbox, workload->traces, error);
    if (!workload->catalog)
        return nullptr;
    observe_traces(workload);
    for (guint i = 0; i < failures->len; i++)
        mark_finding(workload, failures->pdata[i]);
    return g_steal_pointer(&workload);
}

static bool is_in_conflict(const Workload *workload, const CodeStatement *statement)
{
    if (statement->effects & EFFECT_CHANGES_CATALOG && workload_has_cause(workload, "catalog_race"))
        return true;
    for (guint i = 0; i < statement->operations->len; i++) {
        const Operation *operation = statement->operations->pdata[i];
        const Table *table = catalog_get_table(workload->catalog, operation->relation);

        if (table ? table->is_in_conflict
                  : workload->has_advisory_conflict && operation->kind == OPERATION_LOCK &&
                        operation->lock.target == TARGET_ADVISORY)
            return true;
    }
    return false;
}

/* The result's `anchor` is nullptr if no statement takes part in the conflict. */
static TransactionUnit make_unit(const Workload *workload, const ActorCode *code, int first, int end)
{
    TransactionUnit unit = {code, (CodeStatement *const *)code->statements->pdata + first,
                            .statement_count = end - first};
    const CodeStatement *savepoint = nullptr;

    for (int i = 0; i < unit.statement_count && !unit.anchor; i++) {
        const CodeStatement *statement = unit.statements[i];
        ControlKind control = statement->step->control.kind;

        /* A rollback to a savepoint releases the locks that were taken after it. */
        if (!savepoint && g_ascii_strncasecmp(statement->text, "savepoint", strlen("savepoint")) == 0)
            savepoint = statement;
        if (!unit.first_query && (savepoint || control == CONTROL_NONE || control == CONTROL_LOCK))
            unit.first_query = statement;
        if (unit.first_query && is_in_conflict(workload, statement))
            unit.anchor = savepoint ? savepoint : statement;
    }
    /* A sequence value or a transaction id may be generated by any earlier statement. */
    if (unit.anchor && workload_has_cause(workload, "commit_order"))
        unit.anchor = unit.first_query;
    return unit;
}

static void add_units(GArray *units, const Workload *workload, const ActorCode *code,
                      bool merges_transactions)
{
    CodeStatement *const *statements = (CodeStatement *const *)code->statements->pdata;
    int merged_first = -1;

    for (int first = 0, end = 0; first < (int)code->statements->len; first = end) {
        while (end < (int)code->statements->len &&
               statements[end]->transaction == statements[first]->transaction)
            end++;

        TransactionUnit unit = make_unit(workload, code, first, end);

        if (!unit.anchor)
            continue;
        if (merges_transactions && merged_first >= 0)
            g_array_index(units, TransactionUnit, units->len - 1).statement_count = end - merged_first;
        else
            g_array_append_val(units, unit);
        merged_first = merged_first < 0 ? first : merged_first;
    }
}

GArray *workload_list_units(const Workload *workload, bool merges_transactions)
{
    GArray *units = g_array_new(FALSE, FALSE, sizeof(TransactionUnit));

    for (guint i = 0; i < workload->actor_codes->len; i++)
        add_units(units, workload, workload->actor_codes->pdata[i], merges_transactions);
    return units;
}

GPtrArray *unit_list_operations(const TransactionUnit *unit, const Workload *workload, const Table *table)
{
    GPtrArray *operations = g_ptr_array_new();

    for (int i = 0; i < unit->statement_count; i++) {
        for (guint j = 0; j < unit->statements[i]->operations->len; j++) {
            Operation *operation = unit->statements[i]->operations->pdata[j];

            if (!operation_is_rowless(operation) &&
                (!table || catalog_get_table(workload->catalog, operation->relation) == table))
                g_ptr_array_add(operations, operation);
        }
    }
    return operations;
}

bool unit_writes_table(const TransactionUnit *unit, const Workload *workload, const Table *table)
{
    g_autoptr(GPtrArray) operations = unit_list_operations(unit, workload, table);

    for (guint i = 0; i < operations->len; i++) {
        OperationKind kind = ((const Operation *)operations->pdata[i])->kind;

        if (kind == OPERATION_WRITE || kind == OPERATION_WRITE_QUERY)
            return true;
    }
    return false;
}

#include "engine/oracle/exclusions.h"

#include "engine/oracle/failed_try_lock.h"
#include "engine/oracle/history.h"
#include "engine/sandbox/predicate_match.h"
#include "sql/normalize.h"

/* Bounds the search for a compare-and-set, which is cubic in these. */
constexpr guint MAX_CANDIDATE_OPERATIONS = 64;

/* What one iteration did. */
typedef struct {
    GPtrArray *operations;
    bool has_committed_write;
    bool has_committed_write_query; /* a write query in a committed transaction */
    bool is_deadlock_victim;
    bool has_failed_transaction;
    bool has_aborted_write;
    bool is_faulted;              /* it had an injected fault */
    bool must_test_row_count;     /* a failed compare-and-set alone does not exclude it */
    const Step *last_shared_step; /* the last that used shared data or was a deadlock victim */
} IterationSummary;

static bool is_committed_write(const Operation *operation)
{
    return operation->kind == OPERATION_WRITE && operation->write.committed.position != MOMENT_NEVER.position;
}

static guint64 get_equality_columns(const Predicate *predicate)
{
    EqualityCondition condition;
    guint64 columns = 0;

    for (guint32 cursor = 0; predicate_next_equality(predicate, &cursor, &condition);)
        columns |= observer_get_column_bit((int)condition.column_number);
    return columns;
}

/* Returns true if `target_scan`, the scan of an UPDATE or a DELETE, compares a value that `read` had returned
 * from the row that `change` then altered. */
static bool compares_read_value(const Predicate *read, const Operation *target_scan, const RowChange *change)
{
    const Predicate *target = target_scan->read.predicate;
    guint64 columns = predicate_get_condition_columns(target);

    if (!predicate_may_match(read, change, VERSION_OLD) || !predicate_may_match(target, change, VERSION_OLD))
        return false;
    if (target->flags & READ_TESTS_ROW_VERSION)
        return read->columns == G_MAXUINT64;
    /* A deletion changes every column, and fails any condition. One on a single column, or on those that the
     * read had too, only locates the row. */
    if (!change->has_version[VERSION_NEW] &&
        ((columns & (columns - 1)) == 0 || !(columns & ~predicate_get_condition_columns(read))))
        return false;
    /* A write whose only condition is the value looks its rows up by it, unless it keeps the read's whole
     * condition and replaces that value, as with the version of a table that has one row. */
    if (change->has_version[VERSION_NEW] && !(columns & ~row_change_get_modified_columns(change)) &&
        (predicate_get_condition_columns(read) & ~columns || !(target->flags & READ_TESTS_ASSIGNED_COLUMN)))
        return false;
    columns &= read->columns & read->named_columns & row_change_get_modified_columns(change);
    /* Without a unique key, a condition that the read had too may select a set of rows. */
    if (!(target->flags & READ_IS_SINGLE_ROW))
        columns &= get_equality_columns(target) & ~predicate_get_condition_columns(read);
    /* A guard such as "balance >= 10" does not compare a value with the one that was read. */
    return columns & predicate_get_compared_columns(target);
}

/* `sandbox` is nullptr to test only the read's equalities. */
static bool may_have_returned_row(Sandbox *sandbox, const Predicate *read, const RowChange *change)
{
    g_autoptr(GBytes) request =
        sandbox ? predicate_build_match_request(read, PREDICATE_RESIDUAL, change, VERSION_OLD) : nullptr;

    return !request || sandbox_match_predicate(sandbox, request) != MATCH_FAILS;
}

static bool is_invalidated_by_write(Sandbox *sandbox, const Trace *trace, const Operation *read,
                                    const Operation *target)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (is_committed_write(write) && write->step->actor != read->step->actor &&
            write->write.committed.position >= read->read.snapshot.position &&
            write->write.committed.move <= target->step->last_move &&
            compares_read_value(read->read.predicate, target, write->write.change) &&
            may_have_returned_row(sandbox, read->read.predicate, write->write.change))
            return true;
    }
    return false;
}

/* Returns true for the scan that finds the rows of an UPDATE or a DELETE. */
static bool is_write_target(const Operation *operation)
{
    return operation->kind == OPERATION_READ && operation->read.predicate->flags & READ_IS_WRITE_TARGET;
}

static bool has_failed_compare_and_set(Sandbox *sandbox, const Trace *trace, const GPtrArray *operations,
                                       guint start)
{
    guint target_count = 0;

    for (guint i = start; i < operations->len && target_count < MAX_CANDIDATE_OPERATIONS; i++) {
        const Operation *target = operations->pdata[i];
        guint read_count = 0;

        if (!is_write_target(target))
            continue;
        target_count++;
        for (guint j = i; j-- > 0 && read_count < MAX_CANDIDATE_OPERATIONS;) {
            const Operation *read = operations->pdata[j];

            if (read->kind != OPERATION_READ || is_write_target(read) || read->relation != target->relation ||
                (read->step == target->step && !(target->read.predicate->flags & READ_IS_NESTED)))
                continue;
            read_count++;
            if (is_invalidated_by_write(sandbox, trace, read, target))
                return true;
        }
    }
    return false;
}

/* With a `sandbox`, the write must have changed a row that satisfied the whole condition. */
static bool overlaps_other_write(Sandbox *sandbox, const Trace *trace, const Operation *target)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (is_committed_write(write) && write->step->actor != target->step->actor &&
            read_overlaps_write(target, write) &&
            (!sandbox || (write->write.change->has_version[VERSION_OLD] &&
                          may_have_returned_row(sandbox, target->read.predicate, write->write.change))))
            return true;
    }
    return false;
}

static const Operation *get_operation(const GPtrArray *operations, guint index)
{
    return operations->pdata[index];
}

static bool is_write_input(const Operation *read, const Operation *previous)
{
    return is_write_target(read) || (previous && previous->kind == OPERATION_WRITE_QUERY);
}

/* Returns false for a program, and for a script's non-locking SELECT without side effects whose result it
 * does not use. */
static bool is_branch_input(const Operation *read, [[maybe_unused]] const Operation *previous)
{
    const Step *step = read->step;

    return !step->startup_settings &&
           (read->read.predicate->flags & (READ_IS_NESTED | READ_HAS_ROW_EFFECTS) || step->result_bit ||
            step->row_count_bit || !step->sql || strcasestr(step->sql, "into") ||
            g_ascii_strncasecmp(step->sql, "select", strlen("select")) != 0);
}

/* `previous` is the step's last operation before `read` that is not a read, or nullptr. */
typedef bool ReadFilter(const Operation *read, const Operation *previous);

/* Returns the index at which the last query begins with a read that `is_relevant` accepts and that covers
 * rows which another actor writes, or 0. An actor that continues to use those rows has not stopped because of
 * an earlier conflict. */
static guint find_last_contended_query(const Trace *trace, const GPtrArray *operations,
                                       ReadFilter *is_relevant)
{
    guint read_count = 0;

    for (guint end = operations->len, start; end > 0; end = MIN(start, end - 1)) {
        const Step *step = get_operation(operations, end - 1)->step;

        start = end;
        while (start > 0 && get_operation(operations, start - 1)->kind == OPERATION_READ &&
               get_operation(operations, start - 1)->step == step)
            start--;

        const Operation *previous = start > 0 && get_operation(operations, start - 1)->step == step
                                        ? get_operation(operations, start - 1)
                                        : nullptr;

        for (guint i = start; i < end; i++) {
            if (is_relevant(get_operation(operations, i), previous) &&
                (++read_count == MAX_CANDIDATE_OPERATIONS ||
                 overlaps_other_write(nullptr, trace, get_operation(operations, i))))
                return start;
        }
    }
    return 0;
}

/* The write queries of one step. */
typedef struct {
    const Step *step;
    GHashTable *relations;
    guint query_count;
    guint target_count; /* the scans of an UPDATE or a DELETE */
    bool is_last_operation_a_query;
    bool has_several_queries;
    bool has_written_row;
    bool has_row_count_test;
} WriteAttempt;

static void add_to_attempt(WriteAttempt *attempt, const Operation *operation)
{
    bool is_query = operation->kind == OPERATION_WRITE_QUERY;

    if (is_query) {
        /* One query on a partitioned table starts on all its partitions at once. */
        attempt->has_several_queries |=
            !g_hash_table_add(attempt->relations, GUINT_TO_POINTER(operation->relation)) ||
            (attempt->query_count > 0 && !attempt->is_last_operation_a_query);
        attempt->query_count++;
    }
    attempt->is_last_operation_a_query = is_query;
    attempt->target_count += is_write_target(operation);
    attempt->has_written_row |= operation->kind == OPERATION_WRITE;
    attempt->has_row_count_test |= operation->kind == OPERATION_ROW_COUNT_TEST;
}

static bool is_single_zero_row_write(const WriteAttempt *attempt)
{
    return !attempt->has_several_queries &&
           (attempt->query_count == 1 || attempt->target_count >= attempt->query_count) &&
           (!attempt->has_written_row || g_strcmp0(attempt->step->tag, "INSERT 0 0") == 0);
}

/* Returns the step of the only write that the iteration attempted, if that matched no row and its row count
 * was tested; else nullptr. A program may repeat the same statement. */
static const Step *find_tested_zero_row_write(const GPtrArray *operations, bool is_program)
{
    g_autoptr(GHashTable) relations = g_hash_table_new(nullptr, nullptr);
    WriteAttempt attempt = {};

    for (guint i = 0; i < operations->len; i++) {
        const Operation *operation = operations->pdata[i];

        if (operation->kind == OPERATION_WRITE_QUERY && operation->step != attempt.step) {
            if (attempt.step && attempt.step->statement_id != operation->step->statement_id)
                return nullptr;
            g_hash_table_remove_all(relations);
            attempt = (WriteAttempt){.step = operation->step,
                                     .relations = relations,
                                     .has_row_count_test =
                                         operation->step->is_row_count_tested &&
                                         (operation->step->result_bit || operation->step->row_count == 0)};
        }
        if (attempt.step && operation->step == attempt.step)
            add_to_attempt(&attempt, operation);
    }
    if (!attempt.step || !is_single_zero_row_write(&attempt))
        return nullptr;
    /* A program sees the count of its own statement, and not that of a write inside a routine. */
    return attempt.has_row_count_test ||
                   (is_program && attempt.step->tag && g_str_has_suffix(attempt.step->tag, " 0"))
               ? attempt.step
               : nullptr;
}

/* Returns true if no other actor can have caused the write of `step` to match no row, and the operation at
 * `later_index` follows `step`. */
static bool precedes_without_contention(const Trace *trace, const GPtrArray *operations, const Step *step,
                                        guint later_index)
{
    if (get_operation(operations, later_index)->step->first_move <= step->first_move)
        return false;
    for (guint i = 0; i < later_index; i++) {
        const Operation *operation = get_operation(operations, i);

        if (operation->step == step &&
            ((operation->kind == OPERATION_LOCK && operation->lock.target != TARGET_RELATION) ||
             (operation->kind == OPERATION_READ && overlaps_other_write(nullptr, trace, operation))))
            return false;
    }
    return true;
}

static bool has_read_before(const GPtrArray *operations, const Step *step)
{
    for (guint i = 0; i < operations->len; i++) {
        const Operation *operation = operations->pdata[i];

        if (operation->step == step)
            break;
        if (operation->kind == OPERATION_READ)
            return true;
    }
    return false;
}

/* Returns true if `later` looks up a row again that another actor has changed since `earlier`, as the
 * validation of a version does. */
static bool rereads_changed_row(Sandbox *sandbox, const Trace *trace, const Operation *earlier,
                                const Operation *later)
{
    if (earlier->step == later->step || predicate_get_condition_columns(earlier->read.predicate) &
                                            ~predicate_get_condition_columns(later->read.predicate))
        return false;
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (is_committed_write(write) && write->step->actor != later->step->actor &&
            write->write.committed.position >= earlier->read.snapshot.position &&
            write->write.committed.move <= later->step->last_move && read_overlaps_write(earlier, write) &&
            read_overlaps_write(later, write) &&
            may_have_returned_row(sandbox, earlier->read.predicate, write->write.change))
            return true;
    }
    return false;
}

/* Returns the relations that other actors than `actor` have changed. */
static RelationSet find_contended_relations(const Trace *trace, int actor)
{
    RelationSet relations = {};

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (is_committed_write(write) && write->step->actor != actor)
            relation_set_add(&relations, write->relation);
    }
    return relations;
}

/* Returns true if a transaction that did not commit has detected a conflict: a try-lock failed, a write did
 * not match a row that another actor writes, or a row that it had read has changed. */
static bool has_contended_abort(Sandbox *sandbox, const Trace *trace, const GPtrArray *operations)
{
    RelationSet relations = operations->len > 0
                                ? find_contended_relations(trace, get_operation(operations, 0)->step->actor)
                                : (RelationSet){};
    g_autoptr(GPtrArray) contended_reads = g_ptr_array_new();

    for (guint i = 0; i < operations->len; i++) {
        Operation *operation = operations->pdata[i];
        const Step *step = operation->step;
        bool is_zero_row_write =
            !step->is_committed && step->effects & EFFECT_ATTEMPTS_WRITE &&
            (!(step->effects & EFFECT_WRITES) || g_strcmp0(step->tag, "INSERT 0 0") == 0);

        if ((!step->is_committed && step->effects & EFFECT_FAILS_TRY_LOCK) ||
            (is_zero_row_write && operation->kind == OPERATION_LOCK && operation->lock.target == TARGET_KEY))
            return true;
        if (operation->kind != OPERATION_READ || contended_reads->len == MAX_CANDIDATE_OPERATIONS ||
            !relation_set_contains(&relations, operation->relation) ||
            !overlaps_other_write(nullptr, trace, operation))
            continue;
        if (is_zero_row_write &&
            (!is_write_target(operation) || overlaps_other_write(sandbox, trace, operation)))
            return true;
        for (guint j = 0; !step->is_committed && j < contended_reads->len; j++) {
            if (rereads_changed_row(sandbox, trace, contended_reads->pdata[j], operation))
                return true;
        }
        g_ptr_array_add(contended_reads, operation);
    }
    return false;
}

/* Returns true if the iteration did nothing but abort, in an error or by a rollback of its writes after a
 * conflict. */
static bool is_aborted(Sandbox *sandbox, const Trace *trace, const IterationSummary *summary)
{
    if (summary->is_deadlock_victim && summary->last_shared_step->is_deadlock_victim)
        return true;
    return (summary->has_failed_transaction ||
            (summary->has_aborted_write &&
             (summary->is_faulted || has_contended_abort(sandbox, trace, summary->operations)))) &&
           !summary->has_committed_write_query && summary->last_shared_step &&
           !summary->last_shared_step->is_committed;
}

/* Sets *blind_write as described for ExclusionSet.blind_write. */
static bool is_iteration_excluded(Sandbox *sandbox, const Trace *trace, const IterationSummary *summary,
                                  bool is_program, const Step **blind_write)
{
    if (summary->has_committed_write)
        return false;

    guint start = find_last_contended_query(trace, summary->operations, is_write_input);
    guint branch_start = find_last_contended_query(trace, summary->operations, is_branch_input);

    if (is_aborted(sandbox, trace, summary) ||
        try_lock_ends_work(trace, summary->operations, MAX(start, branch_start)) ||
        (!summary->must_test_row_count &&
         has_failed_compare_and_set(sandbox, trace, summary->operations, start)))
        return true;

    const Step *zero_row_write = find_tested_zero_row_write(summary->operations, is_program);

    if (zero_row_write &&
        precedes_without_contention(trace, summary->operations, zero_row_write, branch_start))
        return false;
    if (zero_row_write && is_program && step_changed_no_row(zero_row_write) &&
        !has_read_before(summary->operations, zero_row_write))
        *blind_write = zero_row_write;
    return zero_row_write != nullptr;
}

static void summarize_iterations(const Trace *trace, const Iterations *iterations,
                                 IterationSummary *summaries)
{
    constexpr guint16 UNTRACED_WRITES = EFFECT_CHANGES_CATALOG | EFFECT_NOTIFIES | EFFECT_OMITS_OPERATIONS;

    for (int i = 0; i < iterations->count; i++)
        summaries[i] = (IterationSummary){.operations = g_ptr_array_new()};
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        IterationSummary *summary = &summaries[iterations_get_index(iterations, step)];

        summary->has_committed_write |= step->is_committed && step->effects & UNTRACED_WRITES &&
                                        trace->writing_actors & ACTOR_BIT(step->actor);
        summary->has_committed_write_query |= step->is_committed && step->effects & EFFECT_ATTEMPTS_WRITE;
        summary->has_failed_transaction |= !step->is_committed && step_has_failed(step);
        summary->has_aborted_write |= !step->is_committed && step->effects & EFFECT_WRITES;
        summary->is_faulted |= step->fault != FAULT_NONE;
        summary->is_deadlock_victim |= step->is_deadlock_victim;
        if (!step_is_session_local(step) || step->is_deadlock_victim)
            summary->last_shared_step = step;
    }
    for (guint i = 0; i < trace->operations->len; i++) {
        Operation *operation = trace->operations->pdata[i];
        IterationSummary *summary = &summaries[iterations_get_index(iterations, operation->step)];

        g_ptr_array_add(summary->operations, operation);
        summary->has_committed_write |= is_committed_write(operation);
    }
}

/* Adds one failure for each transaction: its first error, or else a rollback without an error. `transactions`
 * maps a transaction to its index in `failures`, plus 1. */
static void add_abort(GArray *failures, GHashTable *transactions, const Step *step)
{
    InjectedFailure failure = {.step_id = step_has_failed(step) ? step->id : 0,
                               .transaction_id = step->first_in_transaction->id};
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(transactions, step->first_in_transaction));

    g_strlcpy(failure.sqlstate, step->failure.sqlstate, sizeof failure.sqlstate);
    if (number == 0) {
        g_array_append_val(failures, failure);
        g_hash_table_insert(transactions, (gpointer)step->first_in_transaction,
                            GUINT_TO_POINTER(failures->len));
    } else if (!g_array_index(failures, InjectedFailure, number - 1).step_id) {
        g_array_index(failures, InjectedFailure, number - 1) = failure;
    }
}

/* Returns the operations of the step's transaction, and the earlier ones of its actor. Sets *start to the
 * index of the step's first. */
static GPtrArray *list_operations_until_abort(const Trace *trace, const Step *step, guint *start)
{
    GPtrArray *operations = g_ptr_array_new();

    *start = G_MAXUINT;
    for (guint i = 0; i < trace->operations->len; i++) {
        Operation *operation = trace->operations->pdata[i];

        if (operation->step == step)
            *start = MIN(*start, operations->len);
        if (operation->step->first_in_transaction == step->first_in_transaction ||
            (operation->step->actor == step->actor && *start == G_MAXUINT))
            g_ptr_array_add(operations, operation);
    }
    return operations;
}

/* Returns true if the transaction of `step` was rolled back by the actor's logic, so that a serial run must
 * reproduce the rollback without an injected failure. A script may roll back after a conflict only if it then
 * retries. A program is assumed to report the conflict. */
static bool is_voluntary_rollback(const Trace *trace, const Step *step)
{
    g_autofree char *fingerprint = sql_normalize(step->sql);
    bool has_reached_transaction = false;
    bool is_retried = false;
    bool has_try_lock_failure = false;

    for (guint i = 0; i < trace->steps->len && !is_retried; i++) {
        const Step *other = trace->steps->pdata[i];
        bool is_same_transaction = other->first_in_transaction == step->first_in_transaction;
        g_autofree char *other_fingerprint =
            has_reached_transaction && !is_same_transaction && other->actor == step->actor
                ? sql_normalize(other->sql)
                : nullptr;

        if (is_same_transaction && step_has_failed(other))
            return false;
        has_reached_transaction |= is_same_transaction;
        is_retried = g_strcmp0(fingerprint, other_fingerprint) == 0;
        has_try_lock_failure |= is_same_transaction && other->effects & EFFECT_FAILS_TRY_LOCK;
    }
    if (trace->faulted_actors & ACTOR_BIT(step->actor))
        return false;

    guint start = 0;
    g_autoptr(GPtrArray) operations = list_operations_until_abort(trace, step, &start);

    if (!step->startup_settings)
        return !is_retried || !has_contended_abort(nullptr, trace, operations);
    return !is_retried && !has_try_lock_failure &&
           !has_failed_compare_and_set(nullptr, trace, operations, start);
}

/* A transaction that commits after a failed statement is no abort, so no failure is injected for it. */
static GArray *list_aborts(const Trace *trace, ActorSet actors, const Iterations *iterations,
                           guint64 rolled_back_iterations)
{
    g_autoptr(GArray) failures = g_array_new(FALSE, FALSE, sizeof(InjectedFailure));
    g_autoptr(GHashTable) transactions = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) examined_transactions = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        bool is_rolled_back =
            rolled_back_iterations && rolled_back_iterations >> iterations_get_index(iterations, step) & 1;

        if (!(actors & ACTOR_BIT(step->actor)))
            continue;
        if ((is_rolled_back && !step_is_session_local(step)) ||
            (!step->is_committed && step_has_failed(step)) ||
            (!step->is_committed && step->effects & EFFECT_ATTEMPTS_WRITE &&
             g_hash_table_add(examined_transactions, (gpointer)step->first_in_transaction) &&
             !is_voluntary_rollback(trace, step)))
            add_abort(failures, transactions, step);
    }
    return failures->len > 0 ? g_steal_pointer(&failures) : nullptr;
}

GArray *exclusions_list_aborts(const Trace *trace, ActorSet actors)
{
    return list_aborts(trace, actors, nullptr, 0);
}

ExclusionSet exclusions_find(const Trace *trace, Sandbox *sandbox, const Iterations *iterations,
                             ActorSet kept_actors)
{
    const Scenario *scenario = sandbox->options.scenario;
    IterationSummary summaries[MAX_ITERATIONS];
    ExclusionSet exclusions = {};
    guint64 rolled_back_iterations = 0;

    summarize_iterations(trace, iterations, summaries);
    for (int i = 0; i < iterations->count; i++) {
        int actor = iterations->actors[i];
        bool is_program = ((const ScenarioActor *)scenario->actors->pdata[actor])->command != nullptr;
        bool is_writer = trace->writing_actors & ACTOR_BIT(actor);
        const Step *blind_write = nullptr;

        /* An iteration with distinct parameters, such as the credit after a debit, is not retried by a later
         * one.
         */
        summaries[i].must_test_row_count =
            is_writer && !is_program && iterations->parameterized_actors & ACTOR_BIT(actor);
        if ((!is_writer || iterations->heads[actor].key) && !(kept_actors & ACTOR_BIT(actor)) &&
            is_iteration_excluded(sandbox, trace, &summaries[i], is_program, &blind_write)) {
            exclusions.excluded_actors |= is_writer ? 0 : ACTOR_BIT(actor);
            exclusions.blind_write = blind_write && !is_writer ? blind_write : exclusions.blind_write;
            rolled_back_iterations |= is_writer ? (guint64)1 << i : 0;
        }
        g_ptr_array_unref(summaries[i].operations);
    }
    exclusions.has_rolled_back_iteration = rolled_back_iterations != 0;
    exclusions.injected_failures =
        list_aborts(trace, ~exclusions.excluded_actors, iterations, rolled_back_iterations);
    return exclusions;
}

void exclusions_keep_transaction(ExclusionSet *exclusions, const Step *step)
{
    GArray *failures = exclusions->injected_failures;

    for (guint i = 0; failures && i < failures->len; i++) {
        if (g_array_index(failures, InjectedFailure, i).transaction_id == step->first_in_transaction->id)
            g_array_remove_index(failures, i--);
    }
    if (failures && failures->len == 0)
        g_clear_pointer(&exclusions->injected_failures, g_array_unref);
}

void exclusions_clear(ExclusionSet *exclusions)
{
    g_clear_pointer(&exclusions->injected_failures, g_array_unref);
}

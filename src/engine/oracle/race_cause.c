#include "engine/oracle/race_cause.h"

#include "base/hash.h"
#include "sql/lexer.h"

static bool is_insertion(const Operation *write)
{
    return write && write->kind == OPERATION_WRITE && !write->write.change->has_version[VERSION_OLD];
}

static bool has_sqlstate(const Step *failure, const char *prefix)
{
    return failure && g_str_has_prefix(failure->failure.sqlstate, prefix);
}

/* Returns another actor's catalog change that explains the error of `failure`, or nullptr. */
static const Step *find_catalog_change(const Trace *trace, const Step *failure)
{
    bool is_catalog_key = has_sqlstate(failure, "23505") && failure->failure.constraint &&
                          g_str_has_prefix(failure->failure.constraint, "pg_");

    if (!is_catalog_key && !has_sqlstate(failure, "XX000") && !has_sqlstate(failure, "42") &&
        !has_sqlstate(failure, "3F000") && !has_sqlstate(failure, "2BP01"))
        return nullptr;
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor != failure->actor && step->effects & EFFECT_CHANGES_CATALOG)
            return step;
    }
    return nullptr;
}

static bool is_existence_test(const Operation *read)
{
    g_autoptr(GArray) tokens = sql_tokenize(read->step->sql);

    return !(read->read.predicate->flags & READ_IS_WRITE_TARGET) &&
           (sql_tokens_find(tokens, "exists (") >= 0 || sql_tokens_find(tokens, "count ( * ) = 0") >= 0 ||
            (sql_token_is(sql_token_get(tokens, 0), "select") && read->step->row_count == 0));
}

static bool is_check_then_insert(const Race *race, bool is_next_number)
{
    if (race->is_key_conflict)
        return !is_next_number && !(race->read->read.predicate->flags & READ_IS_WRITE_TARGET);
    return g_str_equal(race->cause, "write_skew") && !race->read_after_wait && is_insertion(race->write) &&
           is_insertion(race->dependent_operation) &&
           race->write->relation == race->dependent_operation->relation && is_existence_test(race->read);
}

/* Returns the reader's request, from the step of its read on, for a row or key that the writer requested too;
 * or nullptr. */
static const Operation *find_shared_request(const Trace *trace, const Race *race)
{
    g_autoptr(GHashTable) objects = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *request = trace->operations->pdata[i];

        if (request->kind != OPERATION_LOCK || request->lock.target > TARGET_KEY)
            continue;
        if (request->step->actor == race->write->step->actor)
            g_hash_table_add(objects, HASH_KEY(request->object));
        else if (request->step->actor == race->read->step->actor &&
                 request->step->first_move >= race->read->step->first_move &&
                 g_hash_table_contains(objects, HASH_KEY(request->object)))
            return request;
    }
    return nullptr;
}

static const Step *find_step_with_effect(const Trace *trace, StepEffect effect)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        if (((const Step *)trace->steps->pdata[i])->effects & effect)
            return trace->steps->pdata[i];
    }
    return nullptr;
}

/* `latest_by_source` has, for each source of values, the step so far whose transaction ends last. Returns
 * true, and sets the race's steps, if that of `source` is another actor's and ends after the transaction of
 * `step`.
 */
static bool add_generating_step(GHashTable *latest_by_source, guint64 source, const Step *step, Race *race)
{
    const Step *latest = g_hash_table_lookup(latest_by_source, HASH_KEY(source));

    if (!latest || latest->transaction_end_move <= step->transaction_end_move) {
        g_hash_table_insert(latest_by_source, HASH_KEY(source), (gpointer)step);
        return false;
    }
    if (latest->actor == step->actor)
        return false;
    race->first_step = latest;
    race->second_step = step;
    return true;
}

/* Returns true if two actors get sequence values, times or transaction ids in one order, and commit in the
 * other. */
static bool find_commit_inversion(const Trace *trace, Race *race)
{
    g_autoptr(GHashTable) committed_steps = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) latest_by_source = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->steps->len; i++) {
        Step *step = trace->steps->pdata[i];

        if (!step->is_committed)
            continue;
        g_hash_table_insert(committed_steps, HASH_KEY(step->statement_id), step);
        /* A transaction gets its id at its first write. */
        if (trace->required_tracking.has_transaction_ids && step->effects & EFFECT_WRITES &&
            add_generating_step(latest_by_source, 0, step, race))
            return true;
    }
    for (guint i = 0; i < trace->generated_values->len; i++) {
        const GeneratedValue *value = &g_array_index(trace->generated_values, GeneratedValue, i);
        const Step *step = g_hash_table_lookup(committed_steps, HASH_KEY(value->statement_id));

        if (step && value->is_used && value->source != SOURCE_RANDOM &&
            add_generating_step(latest_by_source, hash_mix(1, value->sequence), step, race))
            return true;
    }
    return false;
}

/* Returns true if the step of `read` acquires a lock after the unseen write has committed. */
static bool locks_after_commit(const Trace *trace, const Race *race)
{
    for (guint i = 0; race->read && race->write->kind == OPERATION_WRITE && i < trace->operations->len; i++) {
        const Operation *request = trace->operations->pdata[i];

        if (request->step == race->read->step && request->kind == OPERATION_LOCK &&
            request->lock.target == TARGET_ADVISORY &&
            request->moment.position > race->write->write.committed.position)
            return true;
    }
    return false;
}

/* Returns true if `read` sees one transaction of the writer, but not a later one. */
static bool reads_between_commits(const Trace *trace, const Race *race)
{
    for (guint i = 0; race->read && i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (write->kind == OPERATION_WRITE && write->step->actor == race->write->step->actor &&
            write->write.committed.position <= race->read->read.snapshot.position)
            return true;
    }
    return false;
}

/* Returns the cause of a race that matches no pattern of reads and writes. */
static const char *find_remaining_cause(Race *race, const Trace *trace, const Step *failure)
{
    const Operation *request = race->read ? find_shared_request(trace, race) : nullptr;
    bool is_same_snapshot =
        request && request->step == race->read->step && !(race->read->read.predicate->flags & READ_IS_NESTED);

    if (request && !is_same_snapshot && request->lock.target == TARGET_KEY && is_insertion(race->write)) {
        race->dependent_operation = request;
        return "check_then_insert";
    }
    if (race->read_after_wait || (request && request->step == race->read->step) ||
        locks_after_commit(trace, race))
        return "stale_snapshot";
    if (!race->read && has_sqlstate(failure, "23505") && strcasestr(failure->sql, "conflict"))
        return "check_then_insert";
    race->first_step = find_step_with_effect(trace, EFFECT_FAILS_TRY_LOCK);
    if (race->first_step)
        return "skipped_lock";
    if (has_sqlstate(failure, "55P03") || has_sqlstate(failure, "57014"))
        return "lock_timeout";
    race->first_step = race->read ? nullptr : find_step_with_effect(trace, EFFECT_CHANGES_CATALOG);
    if (race->first_step)
        return "catalog_race";
    if (race->early_clock_user || find_commit_inversion(trace, race))
        return "commit_order";
    return race->is_between_transactions || reads_between_commits(trace, race) ? "split_work" : "unknown";
}

static bool has_waited_for_advisory_lock(const Trace *trace, const Step *failure)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        const LockWait *wait = step_find_last_wait(step, G_MAXINT);

        if (step->first_in_transaction == failure->first_in_transaction && wait &&
            wait->type == LOCK_TAG_ADVISORY)
            return true;
    }
    return false;
}

void race_refine_cause(Race *race, const Trace *trace, const Violation *violation, bool is_next_number)
{
    const Step *failure = violation->kind == FINDING_ERROR ? violation->step : nullptr;

    race->first_step = find_catalog_change(trace, failure);
    if (race->first_step)
        race->cause = "catalog_race";
    else if (has_sqlstate(failure, "40001") && has_waited_for_advisory_lock(trace, failure))
        race->cause = "stale_snapshot";
    else if (is_check_then_insert(race, is_next_number))
        race->cause = "check_then_insert";
    else if (g_str_equal(race->cause, "unknown"))
        race->cause = find_remaining_cause(race, trace, failure);
}

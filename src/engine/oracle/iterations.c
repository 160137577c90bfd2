#include "engine/oracle/iterations.h"

#include "base/hash.h"
#include "engine/oracle/history.h"
#include "engine/oracle/loop_context.h"
#include "engine/oracle/value_token.h"
#include "sql/normalize.h"

constexpr gsize MIN_GENERATED_WORD_LENGTH = 16;

/* A statement that used shared data, in a transaction that did not fail. */
typedef struct {
    const Step *step;
    bool begins_transaction;
    bool is_in_locking_block; /* its transaction has a BEGIN, and locks or writes */
    guint64 fingerprint;      /* both hashes are 0 unless the actor has several transactions */
    guint64 text_hash;        /* hash_stable_text(), if it begins a transaction */
} SharedStatement;

static guint64 hash_fingerprint(const char *sql)
{
    g_autofree char *fingerprint = sql_normalize(sql);

    /* The body of a DO block is a literal, and is code. */
    return hash_text(1, g_ascii_strncasecmp(fingerprint, "do ", strlen("do ")) == 0 ? sql : fingerprint);
}

static guint64 hash_tokens(const char *sql, bool includes_generated_values)
{
    guint64 hash = hash_fingerprint(sql);

    for (ValueToken token = {}; value_token_next(sql, &token);) {
        if (token.kind == VALUE_TOKEN_SEPARATOR)
            hash = g_ascii_isspace(*token.start) ? hash : hash_mix(hash, (guchar)*token.start);
        else if (includes_generated_values ||
                 (token.kind == VALUE_TOKEN_WORD && token.length < MIN_GENERATED_WORD_LENGTH))
            hash = hash_bytes(hash, token.start, token.length);
    }
    return hash;
}

/* A program's loop may send its current time, or a new token, in each iteration. */
static guint64 hash_stable_text(const char *sql)
{
    return hash_tokens(sql, false);
}

LoopHead loop_head_from_sql(const char *sql)
{
    return (LoopHead){hash_fingerprint(sql), .ignores_values = true};
}

bool loop_head_matches(LoopHead head, const char *sql)
{
    return head.key && sql &&
           head.key == (head.ignores_values ? hash_fingerprint(sql) : hash_stable_text(sql));
}

static bool locks_or_writes(const Step *step)
{
    return step->effects & (EFFECT_LOCKS | EFFECT_ATTEMPTS_WRITE | EFFECT_WRITES);
}

/* Returns true if `step` locks a row with SKIP LOCKED, as a job queue's worker does. The statements after it
 * may differ between iterations. */
static bool locks_with_skip_locked(const Trace *trace, const Step *step)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step == step && operation->kind == OPERATION_LOCK &&
            operation->lock.target == TARGET_ROW && operation->lock.flags & REQUEST_IS_TRY_LOCK &&
            !strcasestr(step->sql, "nowait"))
            return true;
    }
    return false;
}

static const SharedStatement *get_statement(const GArray *statements, guint index)
{
    return &g_array_index(statements, SharedStatement, index);
}

/* Returns true if `step` changes a value that its own condition tests, as "SET owner = 'a' WHERE owner IS
 * NULL" does. */
static bool claims_row(const Trace *trace, const Step *step)
{
    const Predicate *target = nullptr;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step != step)
            continue;
        if (operation->kind == OPERATION_READ && operation->read.predicate->flags & READ_IS_WRITE_TARGET)
            target = operation->read.predicate;
        if (operation->kind == OPERATION_WRITE && target && target->relation == operation->relation)
            return predicate_get_compared_columns(target) &
                   row_change_get_modified_columns(operation->write.change);
    }
    return false;
}

/* Returns true if the statement, which begins a script's transaction, is its only one and claims no job. A
 * BEGIN around it then changes nothing. */
static bool is_single_statement_block(const Trace *trace, const GArray *statements, guint index)
{
    const SharedStatement *statement = get_statement(statements, index);

    return !statement->step->startup_settings &&
           (index + 1 == statements->len || get_statement(statements, index + 1)->begins_transaction) &&
           !locks_with_skip_locked(trace, statement->step) && !claims_row(trace, statement->step);
}

/* Returns the actor's statements, or nullptr if they form fewer than two transactions. */
static GArray *list_statements(const Trace *trace, int actor)
{
    g_autoptr(GArray) statements = g_array_new(FALSE, FALSE, sizeof(SharedStatement));
    g_autoptr(GHashTable) failed_transactions = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) locking_transactions = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) transactions = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == actor && step_has_failed(step) && !step->is_committed)
            g_hash_table_add(failed_transactions, (gpointer)step->first_in_transaction);
        if (step->actor == actor && locks_or_writes(step))
            g_hash_table_add(locking_transactions, (gpointer)step->first_in_transaction);
    }
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        const Step *first = step->first_in_transaction;

        if (step->actor != actor || step->kind != STEP_STATEMENT || step->is_auxiliary ||
            step_is_session_local(step) || g_hash_table_contains(failed_transactions, first))
            continue;

        SharedStatement statement = {.step = step,
                                     .begins_transaction = g_hash_table_add(transactions, (gpointer)first),
                                     .is_in_locking_block =
                                         step->block_after == BLOCK_OPEN &&
                                         g_hash_table_contains(locking_transactions, first)};

        g_array_append_val(statements, statement);
    }
    if (g_hash_table_size(transactions) < 2)
        return nullptr;
    for (guint i = 0; i < statements->len; i++) {
        SharedStatement *statement = &g_array_index(statements, SharedStatement, i);

        statement->fingerprint = hash_fingerprint(statement->step->sql);
        statement->text_hash = statement->begins_transaction ? hash_stable_text(statement->step->sql) : 0;
    }
    return g_steal_pointer(&statements);
}

/* Returns the first statement that begins a transaction and recurs as the beginning of a later one. Outside
 * a transaction block the values must recur too: a debit and a credit may well share one statement. */
static LoopHead find_head(const Trace *trace, const GArray *statements)
{
    g_autoptr(GHashTable) last_indexes = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < statements->len; i++) {
        const SharedStatement *statement = get_statement(statements, i);

        if (!statement->begins_transaction)
            continue;
        g_hash_table_insert(last_indexes, HASH_KEY(statement->fingerprint), GUINT_TO_POINTER(i));
        g_hash_table_insert(last_indexes, HASH_KEY(statement->text_hash), GUINT_TO_POINTER(i));
    }
    for (guint i = 0; i < statements->len; i++) {
        const SharedStatement *statement = get_statement(statements, i);

        if (!statement->begins_transaction ||
            GPOINTER_TO_UINT(g_hash_table_lookup(last_indexes, HASH_KEY(statement->fingerprint))) == i)
            continue;
        if (statement->is_in_locking_block && !is_single_statement_block(trace, statements, i))
            return (LoopHead){statement->fingerprint, .ignores_values = true};
        if (GPOINTER_TO_UINT(g_hash_table_lookup(last_indexes, HASH_KEY(statement->text_hash))) > i)
            return (LoopHead){.key = statement->text_hash};
    }
    return (LoopHead){};
}

/* Returns the index of the first statement that matches `head` at or after `start`, or the number of
 * statements. */
static guint find_next_head(const GArray *statements, LoopHead head, guint start)
{
    for (; start < statements->len; start++) {
        const SharedStatement *statement = get_statement(statements, start);

        if (statement->begins_transaction &&
            head.key == (head.ignores_values ? statement->fingerprint : statement->text_hash))
            break;
    }
    return start;
}

static bool any_locks_or_writes(const GArray *statements, guint start, guint end)
{
    while (start < end && !locks_or_writes(get_statement(statements, start)->step))
        start++;
    return start < end;
}

static bool finds_no_row(const Step *step)
{
    return (step->row_count == 0 && !(step->effects & EFFECT_WRITES)) ||
           step->effects & EFFECT_FAILS_TRY_LOCK;
}

/* Returns true if the statements [middle, end) repeat [start, middle). The later range may be shorter. The
 * earlier range may be shorter only if it found no row to process, since its result could otherwise be the
 * input of the later range. Unless `is_read_only`, a range that only reads is not an iteration. */
static bool is_repetition(const GArray *statements, guint start, guint middle, guint end, bool is_read_only)
{
    if (!is_read_only && !any_locks_or_writes(statements, start, middle))
        return false;
    if (middle - start < end - middle &&
        (get_statement(statements, start)->text_hash != get_statement(statements, middle)->text_hash ||
         !finds_no_row(get_statement(statements, middle - 1)->step)))
        return false;
    for (guint i = 0; start + i < middle && middle + i < end; i++) {
        if (get_statement(statements, start + i)->fingerprint !=
            get_statement(statements, middle + i)->fingerprint)
            return false;
    }
    return true;
}

/* Bounds the search for a stale input, which is quadratic. Beyond it, one is assumed. */
constexpr guint MAX_COMPARED_PAIRS = 200'000;

static bool has_locked_row(const Trace *trace, const Step *step, guint64 row)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *lock = trace->operations->pdata[i];

        if (lock->step == step && lock->kind == OPERATION_LOCK && lock->object == row &&
            lock->lock.result == RESULT_GRANTED)
            return true;
    }
    return false;
}

/* Returns the move in which another actor first committed a change to what `read` has returned, after its
 * snapshot; or G_MAXINT. The result of SKIP LOCKED is only the rows that it has locked. */
static int find_invalidating_move(const Trace *trace, const Operation *read)
{
    bool skips_locked_rows = locks_with_skip_locked(trace, read->step);
    int move = G_MAXINT;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (write->kind != OPERATION_WRITE || write->step->actor == read->step->actor ||
            write->write.committed.move <= read->step->last_move || !read_overlaps_write(read, write))
            continue;

        guint64 modified_columns = row_change_get_modified_columns(write->write.change);

        if ((modified_columns == G_MAXUINT64 || read->read.predicate->columns & modified_columns) &&
            (!skips_locked_rows || has_locked_row(trace, read->step, write->object)))
            move = MIN(move, write->write.committed.move);
    }
    return move;
}

static guint64 get_output_bit(const Step *step)
{
    return step->result_bit | step->row_count_bit;
}

/* Returns the number that follows the statement's first OFFSET, or -1 if it has none. */
static gint64 parse_offset(const Step *step)
{
    const char *keyword = strcasestr(step->sql, "offset");

    return keyword ? g_ascii_strtoll(keyword + strcspn(keyword, "0123456789"), nullptr, 10) : -1;
}

/* A script's variables show most of what a statement uses. Beyond that, the plain reads that end one
 * iteration count as used if the next begins by writing new values, and so does a page of rows if the next
 * iteration continues at another OFFSET. */
static bool uses_result(const GArray *statements, guint source, guint head, guint next_head, guint index)
{
    const Step *read = get_statement(statements, source)->step;
    const Step *step = get_statement(statements, index)->step;

    if (step->input_bits & get_output_bit(read) ||
        (index - next_head == source - head && parse_offset(read) != parse_offset(step)))
        return true;
    return index == next_head && !any_locks_or_writes(statements, source, next_head) &&
           step->effects & EFFECT_WRITES &&
           get_statement(statements, head)->text_hash != get_statement(statements, index)->text_hash;
}

/* Returns true if a later iteration uses a result of an earlier one that another actor's commit has made
 * stale. They are then parts of one operation. */
static bool uses_stale_result(const Trace *trace, const GArray *statements, LoopHead head)
{
    guint start = find_next_head(statements, head, 0);
    guint next_head = find_next_head(statements, head, start + 1);
    guint pair_count = 0;

    for (guint source = start; next_head < statements->len && pair_count < MAX_COMPARED_PAIRS; source++) {
        const Step *step = get_statement(statements, source)->step;
        const Step *last_user = nullptr;
        guint last_index = get_output_bit(step)     ? G_MAXUINT
                           : parse_offset(step) < 0 ? next_head
                                                    : next_head + source - start;

        for (guint i = next_head; i < statements->len && i <= last_index; i++) {
            pair_count++;
            if (uses_result(statements, source, start, next_head, i))
                last_user = get_statement(statements, i)->step;
            if (get_output_bit(get_statement(statements, i)->step) & get_output_bit(step))
                break;
        }
        for (guint i = 0; last_user && i < trace->operations->len; i++) {
            const Operation *read = trace->operations->pdata[i];

            if (read->step == step && read->kind == OPERATION_READ &&
                find_invalidating_move(trace, read) <= last_user->last_move)
                return true;
        }
        if (source + 1 == next_head) {
            start = next_head;
            next_head = find_next_head(statements, head, start + 1);
        }
    }
    return next_head < statements->len;
}

/* Returns true if a later iteration uses a sequence's state, or reads a setting or a temporary table that an
 * earlier one has written. */
static bool shares_session_data_across_iterations(const Trace *trace, const GArray *statements, LoopHead head)
{
    guint next_head = find_next_head(statements, head, 0);
    const Step *first_head = get_statement(statements, next_head)->step;
    int loop_start = first_head->first_in_transaction->first_move;
    int iteration_start = loop_start;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        const Step *writer = step->session_data_writer;

        if (step->actor != first_head->actor)
            continue;
        if (next_head < statements->len &&
            step->first_in_transaction == get_statement(statements, next_head)->step->first_in_transaction) {
            iteration_start = step->first_in_transaction->first_move;
            next_head = find_next_head(statements, head, next_head + 1);
        }
        if ((writer && writer->first_move >= loop_start && writer->first_move < iteration_start) ||
            (iteration_start > loop_start && step->effects & EFFECT_USES_SEQUENCE_STATE))
            return true;
    }
    return false;
}

/* Returns a hash of the values that locate the rows of the step's own scans. */
static guint64 hash_scan_keys(const Trace *trace, const Step *step)
{
    guint64 hash = 0;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *read = trace->operations->pdata[i];
        EqualityCondition condition;

        if (read->step != step || read->kind != OPERATION_READ ||
            read->read.predicate->flags & READ_IS_NESTED)
            continue;
        for (guint32 cursor = 0; predicate_next_equality(read->read.predicate, &cursor, &condition);)
            hash +=
                hash_bytes(0, (const char *)condition.value_hashes, condition.value_count * sizeof(guint32));
    }
    return hash;
}

/* hash_stable_text() ignores times and long tokens. Those are not generated if they are written in a script,
 * or if they locate a row. */
static bool have_same_constants(const Trace *trace, const Step *first, const Step *second)
{
    bool is_script_text = !first->startup_settings && !first->input_bits && !second->input_bits;

    return strcmp(first->sql, second->sql) == 0 ||
           (hash_scan_keys(trace, first) == hash_scan_keys(trace, second) &&
            (!is_script_text || hash_tokens(first->sql, true) == hash_tokens(second->sql, true)));
}

/* Returns true if `step` has started a write query inside a routine that `other` has not. */
static bool has_distinct_write_query(const Trace *trace, const Step *step, const Step *other)
{
    g_autoptr(GHashTable) queries = g_hash_table_new(nullptr, nullptr);

    for (int pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < trace->operations->len; i++) {
            const Operation *query = trace->operations->pdata[i];

            if (query->step == (pass == 0 ? other : step) && query->kind == OPERATION_WRITE_QUERY &&
                g_hash_table_add(queries, HASH_KEY(query->write_query.nested_text_hash)) && pass == 1)
                return true;
        }
    }
    return false;
}

/* Returns true if the arguments of a routine select different write queries in [middle, end) than in [start,
 * middle). */
static bool runs_different_write_queries(const Trace *trace, const GArray *statements, guint start,
                                         guint middle, guint end)
{
    for (guint i = 0; start + i < middle && middle + i < end; i++) {
        const Step *first = get_statement(statements, start + i)->step;
        const Step *second = get_statement(statements, middle + i)->step;

        if (first->effects & second->effects & EFFECT_WRITES && strcmp(first->sql, second->sql) != 0 &&
            (g_strcmp0(first->tag, "CALL") == 0 || (first->tag && g_str_has_prefix(first->tag, "SELECT"))) &&
            has_distinct_write_query(trace, first, second) && has_distinct_write_query(trace, second, first))
            return true;
    }
    return false;
}

/* Returns true if [start, middle), which claims a job, also has a transaction that is unrelated to that job:
 * it does not use the claim's result, the next job has no such statement, and it conflicts with an actor
 * outside the loop. */
static bool has_unrelated_transaction(const Trace *trace, const GArray *statements, LoopHead head,
                                      guint start, guint middle, guint end)
{
    g_autoptr(GHashTable) later_fingerprints = g_hash_table_new(nullptr, nullptr);
    const Step *claim = get_statement(statements, start)->step;

    if (finds_no_row(get_statement(statements, middle)->step))
        return false;
    for (guint i = middle; i < end; i++)
        g_hash_table_add(later_fingerprints, HASH_KEY(get_statement(statements, i)->fingerprint));
    for (guint i = start; i < middle; i++) {
        const SharedStatement *statement = get_statement(statements, i);

        if (statement->step->first_in_transaction != claim->first_in_transaction &&
            !(statement->step->input_bits & get_output_bit(claim)) &&
            !g_hash_table_contains(later_fingerprints, HASH_KEY(statement->fingerprint)) &&
            loop_context_has_outside_conflict(trace, head, statement->step))
            return true;
    }
    return false;
}

void iterations_append(Iterations *iterations, int actor, int first_move)
{
    iterations->actors[iterations->count] = actor;
    iterations->first_moves[iterations->count++] = first_move;
}

/* Adds the actor's second and later iterations, up to `max_count` in all. */
static void add_loop(Iterations *iterations, const Trace *trace, int actor, int max_count)
{
    g_autoptr(GArray) statements = list_statements(trace, actor);
    LoopHead head = statements ? find_head(trace, statements) : (LoopHead){};

    if (!head.key)
        return;

    guint start = find_next_head(statements, head, 0);
    const Step *first_head = get_statement(statements, start)->step;
    bool is_read_only = !any_locks_or_writes(statements, 0, statements->len);
    bool is_job_loop = locks_with_skip_locked(trace, first_head);
    const Step *last_head = first_head;
    bool has_other_values = false;
    int previous_count = iterations->count;

    if (uses_stale_result(trace, statements, head) ||
        shares_session_data_across_iterations(trace, statements, head))
        return;
    for (guint middle = find_next_head(statements, head, start + 1), end; middle < statements->len;
         start = middle, middle = end) {
        end = find_next_head(statements, head, middle + 1);
        if (is_job_loop ? has_unrelated_transaction(trace, statements, head, start, middle, end)
                        : !(is_repetition(statements, start, middle, end, is_read_only) &&
                            (head.ignores_values
                                 ? !runs_different_write_queries(trace, statements, start, middle, end)
                                 : have_same_constants(trace, first_head,
                                                       get_statement(statements, middle)->step)))) {
            iterations->count = previous_count;
            return;
        }
        last_head = get_statement(statements, middle)->step;
        has_other_values |=
            get_statement(statements, start)->text_hash != get_statement(statements, middle)->text_hash;
        if (iterations->count < max_count)
            iterations_append(iterations, actor,
                              get_statement(statements, middle)->step->first_in_transaction->first_move);
    }
    if (loop_context_joins_iterations(trace, head, first_head, last_head)) {
        iterations->count = previous_count;
        return;
    }
    iterations->heads[actor] = head;
    iterations->parameterized_actors |= has_other_values ? ACTOR_BIT(actor) : 0;
}

Iterations iterations_find(const Trace *trace, int actor_count, ActorSet unsplit_actors)
{
    Iterations iterations = {};

    for (int actor = 0; actor < actor_count; actor++) {
        int max_count = iterations.count + MAX_ITERATIONS / actor_count;

        iterations_append(&iterations, actor, G_MININT);
        if (!(unsplit_actors & ACTOR_BIT(actor)))
            add_loop(&iterations, trace, actor, max_count);
    }
    return iterations;
}

int iterations_get_index(const Iterations *iterations, const Step *step)
{
    int index = iterations->count - 1;

    while (iterations->actors[index] != step->actor ||
           iterations->first_moves[index] > step->first_in_transaction->first_move)
        index--;
    return index;
}

bool iterations_are_sequential(const Iterations *iterations, const Trace *trace)
{
    int current = -1;
    int last_move = G_MININT;
    guint64 finished = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        /* A session lock is held beyond its holder's last shared step. */
        if (step->waits || step->effects & EFFECT_FAILS_TRY_LOCK)
            return false;
        if (step_is_session_local(step) && !step->has_first_snapshot)
            continue;

        int index = iterations_get_index(iterations, step);

        if (index != current && (finished >> index & 1 || step->first_move <= last_move))
            return false;
        current = index;
        finished |= (guint64)1 << index;
        last_move = MAX(last_move, MAX(step->last_move, step->transaction_end_move));
    }
    return true;
}

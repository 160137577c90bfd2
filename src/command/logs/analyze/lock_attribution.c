#include "command/logs/analyze/lock_attribution.h"

#include "command/logs/analyze/fingerprint.h"
#include "sql/lexer.h"
#include "waitgraph/cause.h"
#include "waitgraph/statement_locks.h"
#include "waitgraph/wait_format.h"

/* How well a statement explains a lock, in ascending order. */
typedef enum : guint8 {
    MATCH_NONE,
    MATCH_REFERENCE,   /* it writes another table, and the row's key is among its values */
    MATCH_FINGERPRINT, /* it has the fingerprint of the statement that waits inside a function */
    MATCH_TABLE,       /* it locks some row of that table */
    MATCH_VALUE,       /* it also shares a value with the waiter's statement */
    MATCH_EXACT,       /* it names that row or key */
} MatchScore;

constexpr int MAX_COMPARED_LITERALS = 200;

static bool is_literal(const SqlToken *token)
{
    return token->kind == SQL_STRING || token->kind == SQL_NUMBER;
}

/* A bound parameter is quoted even if it is a number. */
static Slice strip_quotes(const SqlToken *token)
{
    size_t quotes = token->length > 1 && *token->start == '\'';

    return (Slice){token->start + quotes, token->start + token->length - quotes};
}

static bool has_literal(const GArray *tokens, Slice value)
{
    for (guint i = 0; i < tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, (int)i);

        if (is_literal(token) && slice_length(strip_quotes(token)) == slice_length(value) &&
            memcmp(strip_quotes(token).start, value.start, slice_length(value)) == 0)
            return true;
    }
    return false;
}

/* Returns the fraction, from 0 to 1, of the literals in `requested` that also occur in `sql`. */
static double compute_literal_overlap(const char *requested, const char *sql)
{
    g_autoptr(GArray) requested_tokens = sql_tokenize(requested ? requested : ""), tokens = sql_tokenize(sql);
    int count = 0, shared_count = 0;

    for (guint i = 0; i < requested_tokens->len && count < MAX_COMPARED_LITERALS; i++) {
        const SqlToken *token = sql_token_get(requested_tokens, (int)i);

        count += is_literal(token);
        shared_count += is_literal(token) && has_literal(tokens, strip_quotes(token));
    }
    return count ? (double)shared_count / count : 0;
}

static bool mentions_table(const char *sql, const char *relation)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);

    for (guint i = 0; relation && i < tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, (int)i);
        g_autofree char *name = sql_token_is_name(token) ? sql_token_get_value(token) : nullptr;

        if (g_strcmp0(name, relation) == 0)
            return true;
    }
    return false;
}

static MatchScore score_advisory_lock(const WaitEdge *edge, const char *sql)
{
    if (!strcasestr(sql, "advisory") || strcasestr(sql, "unlock"))
        return MATCH_NONE;
    return compute_literal_overlap(edge->object, sql) == 1 ? MATCH_EXACT : MATCH_TABLE;
}

static MatchScore score_table_lock(const WaitEdge *edge, const char *sql, const StatementLocks *locks)
{
    LockMode mode = locks->verb == VERB_TABLE_COMMAND ? LOCK_ACCESS_EXCLUSIVE
                    : locks->verb != VERB_SELECT      ? LOCK_ROW_EXCLUSIVE
                    : locks->row_lock                 ? LOCK_ROW_SHARE
                                                      : LOCK_ACCESS_SHARE;

    return locks->verb != VERB_OTHER && lock_modes_conflict(mode, edge->mode) &&
                   mentions_table(sql, edge->relation)
               ? MATCH_EXACT
               : MATCH_NONE;
}

static MatchScore score_key(const WaitEdge *edge, const char *sql, const char *key)
{
    bool is_comparable = key && edge->object && !strchr(key, '$') && !strchr(edge->object, '$') &&
                         strncmp(key, edge->object, strcspn(key, "=") + 1) == 0;

    if (is_comparable &&
        (compute_literal_overlap(edge->object, key) == 1 || compute_literal_overlap(key, edge->object) == 1))
        return MATCH_EXACT;
    if (is_comparable && !strchr(key, ','))
        return MATCH_NONE;
    return compute_literal_overlap(edge->object ? edge->object : edge->waiter->query, sql) > 0 ? MATCH_VALUE
                                                                                               : MATCH_TABLE;
}

/* Returns the strongest row lock that a statement may take. The text does not show whether an update changes
 * a key. A statement without a visible row lock is assumed to be an ordinary write. */
static RowLockMode get_possible_row_lock(const StatementLocks *locks)
{
    if (locks->row_lock == ROW_LOCK_NONE)
        return ROW_LOCK_NO_KEY_UPDATE;
    return locks->row_lock == ROW_LOCK_NO_KEY_UPDATE && locks->verb != VERB_SELECT ? ROW_LOCK_UPDATE
                                                                                   : locks->row_lock;
}

static MatchScore score_row_lock(const WaitEdge *edge, const char *sql, const StatementLocks *locks)
{
    g_auto(StatementLocks) requested = statement_locks_infer_for_edge(edge);
    g_autofree char *inner_statement = context_extract_user_statement(edge->context);
    bool is_same_table = edge->relation && g_strcmp0(locks->table, edge->relation) == 0;
    bool is_write = locks->verb == VERB_INSERT || locks->verb == VERB_UPDATE;
    bool is_compatible = locks->row_lock && !row_lock_modes_conflict(get_possible_row_lock(locks),
                                                                     get_possible_row_lock(&requested));

    if (is_same_table && !is_compatible &&
        (locks->row_lock || (locks->verb == VERB_INSERT && cause_waits_for_key(edge))))
        return score_key(edge, sql, locks->key);
    if (inner_statement && edge->waiter->query &&
        fingerprint_compute(slice_from_string(sql)) ==
            fingerprint_compute(slice_from_string(edge->waiter->query)))
        return MATCH_FINGERPRINT;
    return !is_same_table && is_write && requested.row_lock == ROW_LOCK_UPDATE &&
                   compute_literal_overlap(edge->object, sql) == 1
               ? MATCH_REFERENCE
               : MATCH_NONE;
}

/* Returns the earliest statement with the best score, or nullptr. If `is_waiting`, the last statement is the
 * one that waits, and is excluded. */
static const LoggedStatement *find_best_statement(const WaitEdge *edge, const Transaction *transaction,
                                                  bool is_waiting, MatchScore *best_score)
{
    const LoggedStatement *best_statement = nullptr;
    double best_overlap = 0;

    *best_score = MATCH_NONE;
    for (guint i = 0;
         transaction && i + is_waiting < transaction->statements->len && *best_score != MATCH_EXACT; i++) {
        const LoggedStatement *statement = transaction_get_statement(transaction, i);
        g_auto(StatementLocks) locks = statement_locks_infer(statement->sql, edge->relation);
        MatchScore score = statement->is_rolled_back        ? MATCH_NONE
                           : edge->kind == WAIT_ON_ADVISORY ? score_advisory_lock(edge, statement->sql)
                           : edge->kind == WAIT_ON_RELATION ? score_table_lock(edge, statement->sql, &locks)
                           : edge->kind == WAIT_ON_TRANSACTION ? score_row_lock(edge, statement->sql, &locks)
                                                               : MATCH_NONE;
        double overlap = score == MATCH_VALUE || score == MATCH_FINGERPRINT
                             ? compute_literal_overlap(edge->waiter->query, statement->sql)
                             : 0;

        if (score > *best_score || (score == *best_score && overlap > best_overlap)) {
            best_statement = statement;
            *best_score = score;
            best_overlap = overlap;
        }
    }
    return best_statement;
}

static bool holds_weaker_lock(const WaitEdge *edge, const Transaction *waiter)
{
    MatchScore score;
    const LoggedStatement *statement =
        edge->kind == WAIT_ON_TRANSACTION ? find_best_statement(edge, waiter, true, &score) : nullptr;
    g_auto(StatementLocks) locks =
        statement_locks_infer(statement ? statement->sql : nullptr, edge->relation);

    return statement && score == MATCH_EXACT &&
           (locks.row_lock == ROW_LOCK_SHARE || locks.row_lock == ROW_LOCK_KEY_SHARE);
}

static bool locks_many_rows(const WaitEdge *edge, const WaitEdge *holder_wait)
{
    g_auto(StatementLocks) running = statement_locks_infer_for_edge(holder_wait);

    return edge->kind == WAIT_ON_TRANSACTION && running.locks_many_rows != TRISTATE_NO && running.row_lock &&
           g_strcmp0(running.table, edge->relation) == 0;
}

void lock_attribution_apply(WaitEdge *edge, const WaitEdge *holder_wait, const Transaction *holder,
                            const Transaction *waiter)
{
    MatchScore score;
    const LoggedStatement *statement = find_best_statement(edge, holder, holder_wait, &score);

    edge->is_acquisition_inferred = true;
    if (holds_weaker_lock(edge, waiter))
        edge->waiter_holds_weaker = TRISTATE_YES;
    if (score <= MATCH_REFERENCE && holder && holder_wait && locks_many_rows(edge, holder_wait)) {
        if (holder->is_complete) {
            edge->acquired_by = g_strdup(holder_wait->waiter->query);
            edge->is_acquired_by_current = TRISTATE_YES;
        }
    } else if (statement) {
        g_auto(StatementLocks) acquired = statement_locks_infer(statement->sql, edge->relation);

        if (!edge->object && score == MATCH_VALUE)
            edge->object = g_steal_pointer(&acquired.key);
        edge->acquired_by = g_strdup(statement->sql);
        edge->acquired_location = g_strdup(statement->location);
        edge->acquired_via = g_strdup(score == MATCH_REFERENCE     ? WAIT_VIA_FOREIGN_KEY
                                      : score == MATCH_FINGERPRINT ? edge->via
                                                                   : nullptr);
        bool is_only_value_match =
            score == MATCH_VALUE && holder_wait && holder_wait->waiter->query &&
            compute_literal_overlap(edge->waiter->query, statement->sql) == 1 &&
            compute_literal_overlap(edge->waiter->query, holder_wait->waiter->query) < 1;
        edge->is_acquired_by_current =
            score == MATCH_EXACT || is_only_value_match ? TRISTATE_NO : TRISTATE_UNKNOWN;
    }
}

#include "command/logs/analyze/deadlock.h"

#include "command/logs/analyze/fingerprint.h"
#include "waitgraph/statement_locks.h"

void deadlock_init(Deadlock *deadlock)
{
    *deadlock =
        (Deadlock){.members = g_array_new(FALSE, TRUE, sizeof(CycleMember)), .text = g_string_new(nullptr)};
}

void deadlock_clear(Deadlock *deadlock)
{
    g_array_unref(deadlock->members);
    g_string_free(deadlock->text, TRUE);
}

static void reset_deadlock(Deadlock *deadlock)
{
    *deadlock = (Deadlock){.members = g_array_set_size(deadlock->members, 0), .text = deadlock->text};
}

static CycleMember *add_member(Deadlock *deadlock, const LoggedWait *wait)
{
    CycleMember member = {.wait = *wait,
                          .detail_statement = slice_from_string(""),
                          .statement = slice_from_string(""),
                          .context = slice_from_string("")};

    g_array_append_val(deadlock->members, member);
    deadlock->is_closed = wait->holder && wait->holder == deadlock_get_member(deadlock, 0)->wait.pid;
    return deadlock_get_member(deadlock, deadlock->members->len - 1);
}

static void consume_waits(Deadlock *deadlock, Slice *text)
{
    LoggedWait wait;
    int next_pid = 0;

    for (Slice rest = *text;
         !deadlock->is_closed && message_consume_wait(&rest, &wait) && (!next_pid || wait.pid == next_pid);) {
        add_member(deadlock, &wait);
        next_pid = wait.holder;
        *text = rest;
    }
}

/* Finds the "Process 7: " that precedes the statement of `pid` in the DETAIL. */
static bool find_process_statement(Slice text, int pid, MessageMatch *match)
{
    for (; catalog_search(MESSAGE_PROCESS_STATEMENT, MESSAGE_PROCESS_STATEMENT, text, match) != MESSAGE_NONE;
         text.start = match->arguments[1].start) {
        if (slice_parse_pid(match->arguments[0]) == pid)
            return true;
    }
    return false;
}

static Slice truncate_at(Slice text, const char *ending)
{
    const char *end = slice_find(text, ending);

    return (Slice){text.start, end ? end : text.end};
}

/* Returns false if the DETAIL lists no statements, as in the error that a client receives. */
static bool assign_statements(Deadlock *deadlock, Slice text)
{
    CycleMember *previous = nullptr;
    MessageMatch match;

    for (guint i = 0; i < deadlock->members->len; i++) {
        CycleMember *member = deadlock_get_member(deadlock, i);

        if (!find_process_statement(text, member->wait.pid, &match))
            break;
        if (previous)
            previous->detail_statement.end = match.text.start;
        member->detail_statement = text = match.arguments[1];
        previous = member;
    }
    if (previous)
        previous->detail_statement = truncate_at(previous->detail_statement, " HINT: ");
    for (guint i = 0; i < deadlock->members->len; i++) {
        CycleMember *member = deadlock_get_member(deadlock, i);

        member->detail_statement = slice_trim(member->detail_statement);
        if (slice_peek(member->detail_statement) == '<')
            member->detail_statement = slice_from_string(""); /* such as "<command string not enabled>" */
        member->statement = member->detail_statement;
    }
    return previous;
}

/* A STATEMENT field may include unrelated text that follows it in the file, so it only replaces a
 * statement that is missing or truncated. */
static void add_statement(CycleMember *member, Slice statement)
{
    if (!slice_length(member->statement) || (fingerprint_may_be_truncated(member->detail_statement) &&
                                             slice_length(statement) > slice_length(member->statement)))
        member->statement = statement;
}

static void attach_logged_wait(CycleMember *member, LockWait *wait)
{
    if (!wait || wait->logged.lock.identity != member->wait.lock.identity)
        return;
    member->logged_wait = wait;
    if (wait->statement)
        add_statement(member, slice_from_string(wait->statement));
    if (wait->context && !slice_length(member->context))
        member->context = slice_from_string(wait->context);
}

static bool waits_for_row(const CycleMember *member)
{
    return member->wait.lock.kind == WAIT_ON_TRANSACTION || member->wait.lock.kind == WAIT_ON_TUPLE;
}

static guint64 hash_row_key(const CycleMember *member)
{
    g_autofree char *sql = slice_dup(member->statement);
    g_auto(StatementLocks) locks = statement_locks_infer(sql, nullptr);

    return locks.key && !strchr(locks.key, '$') ? slice_hash(HASH_START, slice_from_string(locks.key)) : 0;
}

typedef enum : guint8 {
    ROWS_UNKNOWN,
    ROWS_SAME,
    ROWS_DIFFERENT
} RowComparison;

/* Determines whether all members wait for one row, by the key in their statements or by tuple address. */
static RowComparison compare_rows(const Deadlock *deadlock, bool by_key)
{
    guint64 first = 0;
    RowComparison comparison = ROWS_SAME;

    for (guint i = 0; i < deadlock->members->len; i++) {
        const CycleMember *member = deadlock_get_member(deadlock, i);

        if (member->wait.lock.kind != WAIT_ON_TRANSACTION)
            continue;

        guint64 row = by_key ? hash_row_key(member) : member->address;
        if (row && first && row != first)
            return ROWS_DIFFERENT;
        comparison = row ? comparison : ROWS_UNKNOWN;
        first = row ? row : first;
    }
    return comparison;
}

static gint compare_hashes(gconstpointer a, gconstpointer b)
{
    return (*(const guint64 *)a > *(const guint64 *)b) - (*(const guint64 *)a < *(const guint64 *)b);
}

static guint64 hash_distinct_values(GArray *hashes)
{
    guint64 hash = HASH_START, *items = (guint64 *)hashes->data;

    g_array_sort(hashes, compare_hashes);
    for (guint i = 0; i < hashes->len; i++)
        hash = i && items[i] == items[i - 1] ? hash : hash_mix(hash, items[i]);
    return hash;
}

static void compute_hashes(Deadlock *deadlock)
{
    guint count = deadlock->members->len;
    g_autoptr(GArray) fingerprints = g_array_sized_new(FALSE, FALSE, sizeof(guint64), count);
    guint64 signature =
        hash_mix(HASH_START, deadlock->is_from_client + 2 * deadlock->is_terse + 4 * deadlock->is_closed);

    for (guint i = 0; i < count; i++) {
        CycleMember *member = deadlock_get_member(deadlock, i);
        const LoggedLock *lock = &member->wait.lock;
        Slice sql = slice_length(member->detail_statement) ? member->detail_statement : member->statement,
              relation;
        guint64 number = lock->kind == WAIT_ON_RELATION ? lock->numbers[0] : 0;
        guint64 fingerprint = waits_for_row(member) ? 0 : hash_mix(lock->kind, lock->mode);

        message_find_row(member->context, &relation, &member->address);
        member->fingerprint = fingerprint_may_be_truncated(member->detail_statement)
                                  ? fingerprint_compute_prefix(sql)
                                  : fingerprint_compute(sql);
        /* Only the victim's context is always logged, so the relation is used only if there is no
         * statement. */
        fingerprint =
            hash_mix(fingerprint, slice_length(sql) ? member->fingerprint : slice_hash(number, relation));
        if (count <= 2 || deadlock_get_member(deadlock, i + count - 1)->wait.lock.kind != WAIT_ON_TUPLE)
            g_array_append_val(fingerprints, fingerprint);

        signature = hash_mix(hash_mix(signature, fingerprint), slice_hash(number + lock->kind, relation));
        if (!deadlock->is_from_client)
            signature = slice_hash_without_digits(signature, member->context);
        if (deadlock->is_closed)
            deadlock->identity += hash_mix(lock->identity, member->wait.pid);
    }

    RowComparison row_comparison = compare_rows(deadlock, false);
    deadlock->fingerprint = hash_distinct_values(fingerprints);
    deadlock->signature =
        hash_mix(signature, row_comparison != ROWS_UNKNOWN ? row_comparison : compare_rows(deadlock, true));
}

void deadlock_read(Deadlock *deadlock, const LogEntry *entry, LockWait *detected, const LockWaits *waits)
{
    Slice detail = entry_get_field(entry, FIELD_DETAIL), context = entry_get_field(entry, FIELD_CONTEXT);
    Slice statement = entry_get_statement(entry);

    reset_deadlock(deadlock);
    consume_waits(deadlock, &detail);
    if (!deadlock->members->len) {
        detail = entry_join_fields(entry, deadlock->text);
        consume_waits(deadlock, &detail);
    }

    bool has_statements = assign_statements(deadlock, detail);
    bool is_from_server =
        has_statements || detected || entry->is_structured || entry_get_text(entry, FIELD_STATEMENT);
    deadlock->is_from_client = !is_from_server;
    deadlock->is_terse = is_from_server && !deadlock->members->len && slice_length(statement);
    if (!deadlock->members->len)
        add_member(deadlock,
                   detected ? &detected->logged : &(LoggedWait){.pid = is_from_server ? entry->pid : 0});
    if (!slice_length(context) && !has_statements)
        context = entry_join_fields(entry, deadlock->text);

    CycleMember *victim = deadlock_get_member(deadlock, 0);
    victim->context = context;
    add_statement(victim, statement);
    attach_logged_wait(victim, detected);
    for (guint i = 0; i < deadlock->members->len; i++) {
        CycleMember *member = deadlock_get_member(deadlock, i);

        attach_logged_wait(member, lock_waits_find(waits, member->wait.pid));
    }
    compute_hashes(deadlock);
}

void deadlock_read_waits(Deadlock *deadlock, const GPtrArray *chain)
{
    g_assert(chain->len > 0);

    reset_deadlock(deadlock);
    for (guint i = 0; i < chain->len; i++) {
        LockWait *wait = chain->pdata[i];

        attach_logged_wait(add_member(deadlock, &wait->logged), wait);
    }
    compute_hashes(deadlock);
}

#include "command/logs/analyze/lock_waits.h"

#include "command/logs/parse/prefix.h"

/* Thousands of waits may be open at once, so long texts are truncated. */
constexpr int MAX_TEXT_LENGTH = 1536;
constexpr int MAX_NAME_LENGTH = 64;
constexpr int MAX_CHAIN_LENGTH = 64;
constexpr int MAX_CANDIDATES = 32;

static const char *store_text(char **storage, Slice text)
{
    char *copy = *storage;

    if (!slice_length(text))
        return nullptr;
    *storage = mempcpy(copy, text.start, slice_length(text));
    *(*storage)++ = '\0';
    return copy;
}

LockWait *lock_wait_new(const LogEntry *entry, const LoggedWait *logged)
{
    Slice statement = slice_head(entry_get_field(entry, FIELD_STATEMENT), MAX_TEXT_LENGTH);
    Slice context = slice_head(entry_get_field(entry, FIELD_CONTEXT), MAX_TEXT_LENGTH / 2);
    Slice application = slice_head(entry_get_field(entry, FIELD_APPLICATION), MAX_NAME_LENGTH);
    Slice database = slice_head(entry_get_field(entry, FIELD_DATABASE), MAX_NAME_LENGTH);
    LockWait *wait = g_rc_box_alloc(sizeof *wait + slice_length(statement) + slice_length(context) +
                                    slice_length(application) + slice_length(database) + 4);
    char *storage = (char *)(wait + 1);

    *wait =
        (LockWait){.logged = *logged, .time = entry->time, .position = entry->position, .link.data = wait};
    wait->initial_ms = logged->duration_ms;
    wait->statement = store_text(&storage, statement);
    wait->context = store_text(&storage, context);
    wait->application = store_text(&storage, application);
    wait->database = store_text(&storage, database);
    return wait;
}

LockWait *lock_wait_ref(LockWait *wait)
{
    return g_rc_box_acquire(wait);
}

static void lock_wait_clear(gpointer data)
{
    g_clear_pointer(&((LockWait *)data)->root_wait, lock_wait_unref);
}

void lock_wait_unref(LockWait *wait)
{
    g_rc_box_release_full(wait, lock_wait_clear);
}

bool lock_wait_is_repeated(const LockWait *wait, const LoggedWait *logged, const LogTime *time)
{
    if (logged->lock.identity != wait->logged.lock.identity ||
        logged->duration_ms <= wait->logged.duration_ms)
        return false;

    /* A timeout that a function catches logs nothing. A new wait is recognized by having begun after this
     * one was logged. */
    return !time->local_ms || !wait->time.local_ms ||
           (double)log_time_subtract(time, &wait->time) <
               logged->duration_ms + (time->has_fraction ? 0 : 1000);
}

void lock_waits_init(LockWaits *waits)
{
    *waits = (LockWaits){.by_pid = g_hash_table_new(nullptr, nullptr)};
}

void lock_waits_clear(LockWaits *waits)
{
    g_assert(waits->by_age.length == 0);

    g_hash_table_unref(waits->by_pid);
}

LockWait *lock_waits_find(const LockWaits *waits, int pid)
{
    return g_hash_table_lookup(waits->by_pid, GINT_TO_POINTER(pid));
}

/* The log lists every holder, even one whose lock does not conflict. The blocker is then a stronger
 * request earlier in the queue: a SELECT waits behind an ALTER TABLE that waits for another SELECT. */
static LockWait *find_stronger_in_queue(const LockWaits *waits, const LockWait *wait, const LogEntry *entry)
{
    Slice queue = entry_get_field(entry, FIELD_DETAIL);
    const char *colon = memrchr(queue.start, ':', slice_length(queue));
    int candidate_count = 0;

    if (!colon || wait->logged.lock.kind != WAIT_ON_RELATION)
        return nullptr;
    for (queue.start = colon + 1; queue.start < queue.end && candidate_count < MAX_CANDIDATES;
         queue.start++) {
        gint64 pid = slice_consume_number(&queue);
        LockWait *other = pid > 0 ? lock_waits_find(waits, (int)pid) : nullptr;

        if (pid == wait->logged.pid || queue.start == queue.end)
            break;
        if (other && other->logged.lock.mode > wait->logged.lock.mode &&
            lock_modes_conflict(other->logged.lock.mode, wait->logged.lock.mode))
            return other;
        candidate_count += pid > 0;
    }
    return nullptr;
}

static void find_root_blocker(const LockWaits *waits, LockWait *wait, const LogEntry *entry)
{
    LockWait *next = find_stronger_in_queue(waits, wait, entry), *last = nullptr;

    next = next ? next : lock_waits_find(waits, wait->logged.holder);
    for (; next && wait->intermediate_count < MAX_CHAIN_LENGTH;
         next = lock_waits_find(waits, next->logged.holder)) {
        last = next;
        wait->intermediate_count++;
    }
    wait->root_pid = last ? last->logged.holder : wait->logged.holder;
    /* The holder of a tuple lock is not a root blocker: it is first in the row's queue, in a wait that is not
     * logged yet. */
    if (next || (last ? last : wait)->logged.lock.kind == WAIT_ON_TUPLE || !wait->root_pid ||
        wait->root_pid == wait->logged.pid)
        wait->root_pid = wait->intermediate_count = 0;
    else if (last)
        wait->root_wait = lock_wait_ref(last);
}

void lock_waits_add(LockWaits *waits, LockWait *wait, const LogEntry *entry)
{
    g_assert(!lock_waits_find(waits, wait->logged.pid));

    find_root_blocker(waits, wait, entry);
    g_hash_table_insert(waits->by_pid, GINT_TO_POINTER(wait->logged.pid), wait);
    g_queue_push_tail_link(&waits->by_age, &wait->link);
}

void lock_waits_remove(LockWaits *waits, LockWait *wait)
{
    g_hash_table_remove(waits->by_pid, GINT_TO_POINTER(wait->logged.pid));
    g_queue_unlink(&waits->by_age, &wait->link);
}

LockWait *lock_waits_find_for_entry(const LockWaits *waits, const LogEntry *entry)
{
    const char *statement = entry_get_text(entry, FIELD_STATEMENT);
    LockWait *same_statement = nullptr;
    int candidate_count = 0;

    if (entry->pid)
        return lock_waits_find(waits, entry->pid);
    for (GList *link = waits->by_age.head; link && candidate_count++ < MAX_CANDIDATES; link = link->next) {
        LockWait *wait = link->data;

        if (!statement || !wait->statement || strncmp(statement, wait->statement, MAX_TEXT_LENGTH) != 0)
            continue;
        if (prefix_has_number(entry_get_field(entry, FIELD_PREFIX), wait->logged.pid))
            return wait;
        same_statement = same_statement ? same_statement : wait;
    }
    return same_statement;
}

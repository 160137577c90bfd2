#include "command/logs/analyze/incident_correlator.h"

#include "command/logs/analyze/repeated_error.h"

constexpr int MAX_OPEN_WAITS = 4096;
constexpr int MAX_PENDING_DETECTIONS = 256;
constexpr int MAX_CHAIN_LENGTH = 64;
constexpr int MAX_RECENT_DEADLOCKS = 64;

constexpr int MAX_ERROR_DELAY_MS = 5000;
constexpr int DUPLICATE_WINDOW_MS = 1000;

/* For duplicate detection: a program may print an error again after other errors, and pasted text may have
 * both the client's and the server's version. */
typedef struct {
    guint64 identity;
    LogTime time;
    bool is_from_client;
} RecentDeadlock;

struct IncidentCorrelator {
    IncidentAnalyzer *analyzer;
    LockWaits waits;
    /* For each "detected deadlock" entry whose error may still follow, oldest first: an array of the
     * victim's LockWait and those of the holders in its cycle. */
    GPtrArray *detection_chains;
    Deadlock deadlock;
    RecentDeadlock recent[MAX_RECENT_DEADLOCKS];
    guint recent_count;
    RepeatedError *last_error;
    bool is_last_error_pending; /* it is not counted yet, because a repetition may supply missing fields */
};

IncidentCorrelator *correlator_new(IncidentAnalyzer *analyzer)
{
    IncidentCorrelator *correlator = g_new0(IncidentCorrelator, 1);

    correlator->analyzer = analyzer;
    correlator->detection_chains = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    correlator->last_error = repeated_error_new();
    lock_waits_init(&correlator->waits);
    deadlock_init(&correlator->deadlock);
    return correlator;
}

void correlator_free(IncidentCorrelator *correlator)
{
    correlator_finish(correlator);
    g_ptr_array_unref(correlator->detection_chains);
    lock_waits_clear(&correlator->waits);
    deadlock_clear(&correlator->deadlock);
    repeated_error_free(correlator->last_error);
    g_free(correlator);
}

static void end_wait(IncidentCorrelator *correlator, LockWait *ended_wait, WaitOutcome outcome)
{
    g_autoptr(LockWait) wait = ended_wait;
    Summary *summary = correlator->analyzer->summary;

    if (!wait)
        return;
    lock_waits_remove(&correlator->waits, wait);
    if (summary_includes_time(summary, &wait->time) && wait->is_in_deadlock)
        summary_count_wait_in_deadlock(summary);
    else if (summary_includes_time(summary, &wait->time))
        incident_analyzer_add_wait(correlator->analyzer, wait, outcome);
    g_clear_pointer(&wait->root_wait, lock_wait_unref);
}

static void cancel_wait(IncidentCorrelator *correlator, LockWait *wait, const LogTime *time)
{
    if (wait && wait->time.local_ms && time->local_ms)
        wait->logged.duration_ms =
            MAX(wait->logged.duration_ms, wait->initial_ms + (double)log_time_subtract(time, &wait->time));
    end_wait(correlator, wait, WAIT_CANCELLED);
}

static LockWait *get_detection(const IncidentCorrelator *correlator, guint index)
{
    return ((GPtrArray *)correlator->detection_chains->pdata[index])->pdata[0];
}

static void report_as_caught(IncidentCorrelator *correlator, guint index)
{
    if (summary_includes_time(correlator->analyzer->summary, &get_detection(correlator, index)->time)) {
        deadlock_read_waits(&correlator->deadlock, correlator->detection_chains->pdata[index]);
        incident_analyzer_add_deadlock(correlator->analyzer, &correlator->deadlock, nullptr);
    }
    g_ptr_array_remove_index(correlator->detection_chains, index);
}

/* Returns the index in `detection_chains` for `pid`, or the latest index if `pid` is 0; -1 if there is none.
 */
static int find_detection(const IncidentCorrelator *correlator, int pid)
{
    int index = (int)correlator->detection_chains->len - 1;

    while (index >= 0 && pid && get_detection(correlator, index)->logged.pid != pid)
        index--;
    return index;
}

/* The process has logged something else, so no error will follow its "detected deadlock" entry. */
static void resolve_detection(IncidentCorrelator *correlator, int pid)
{
    int index = pid ? find_detection(correlator, pid) : -1;

    if (index >= 0)
        report_as_caught(correlator, index);
}

static void add_detection(IncidentCorrelator *correlator, const LogEntry *entry, const LoggedWait *logged)
{
    GPtrArray *chain = g_ptr_array_new_with_free_func((GDestroyNotify)lock_wait_unref);
    LockWait *wait = lock_wait_new(entry, logged);

    g_ptr_array_add(chain, wait);
    while ((wait = lock_waits_find(&correlator->waits, wait->logged.holder)) &&
           chain->len < MAX_CHAIN_LENGTH && !g_ptr_array_find(chain, wait, nullptr))
        g_ptr_array_add(chain, lock_wait_ref(wait));

    const LockWait *last = chain->pdata[chain->len - 1];
    if (last->logged.holder != logged->pid)
        g_ptr_array_set_size(chain, 1);
    for (guint i = 0; i < chain->len; i++)
        ((LockWait *)chain->pdata[i])->is_in_deadlock = true;
    if (correlator->detection_chains->len == MAX_PENDING_DETECTIONS)
        report_as_caught(correlator, 0);
    g_ptr_array_add(correlator->detection_chains, chain);
}

static void add_wait_line(IncidentCorrelator *correlator, const LogEntry *entry, MessageKind kind,
                          const LoggedWait *logged)
{
    LockWait *open_wait = lock_waits_find(&correlator->waits, logged->pid);
    bool is_same_wait = open_wait && open_wait->logged.lock.identity == logged->lock.identity;

    resolve_detection(correlator, logged->pid);
    if (kind == MESSAGE_STILL_WAITING)
        is_same_wait = is_same_wait && lock_wait_is_repeated(open_wait, logged, &entry->time);
    if (is_same_wait)
        open_wait->logged.duration_ms = MAX(open_wait->logged.duration_ms, logged->duration_ms);
    if (is_same_wait && kind == MESSAGE_STILL_WAITING)
        return;
    end_wait(correlator, open_wait,
             !is_same_wait              ? WAIT_UNENDED
             : kind == MESSAGE_ACQUIRED ? WAIT_ACQUIRED
                                        : WAIT_CANCELLED);

    if (kind == MESSAGE_DETECTED)
        add_detection(correlator, entry, logged);
    if (kind != MESSAGE_STILL_WAITING)
        return;
    if (correlator->waits.by_age.length == MAX_OPEN_WAITS)
        end_wait(correlator, correlator->waits.by_age.head->data, WAIT_UNENDED);
    lock_waits_add(&correlator->waits, lock_wait_new(entry, logged), entry);
    if (summary_includes_time(correlator->analyzer->summary, &entry->time))
        summary_count_incident(correlator->analyzer->summary, INCIDENT_WAIT, &entry->time);
}

/* Returns true if this deadlock was already counted, and otherwise records it. A transaction id is unique,
 * but pooled processes can deadlock on the same tables again, so other locks also need a matching time. */
static bool record_and_check_duplicate(IncidentCorrelator *correlator, const Deadlock *deadlock,
                                       const LogTime *time)
{
    bool is_identity_unique = false;

    if (!deadlock->identity)
        return false;
    for (guint i = 0; i < deadlock->members->len; i++)
        is_identity_unique |= deadlock_get_member(deadlock, i)->wait.lock.kind == WAIT_ON_TRANSACTION;
    for (const RecentDeadlock *recent = correlator->recent;
         recent < correlator->recent + MAX_RECENT_DEADLOCKS; recent++) {
        if (recent->identity == deadlock->identity && (recent->is_from_client || deadlock->is_from_client) &&
            (is_identity_unique || !time->local_ms || !recent->time.local_ms ||
             ABS(log_time_subtract(time, &recent->time)) <= DUPLICATE_WINDOW_MS))
            return true;
    }
    correlator->recent[correlator->recent_count++ % MAX_RECENT_DEADLOCKS] =
        (RecentDeadlock){deadlock->identity, *time, deadlock->is_from_client};
    return false;
}

static void add_deadlock(IncidentCorrelator *correlator, const LogEntry *entry)
{
    Deadlock *deadlock = &correlator->deadlock;
    Slice detail = entry_get_field(entry, FIELD_DETAIL);
    LoggedWait first;
    int index = find_detection(correlator, message_consume_wait(&detail, &first) ? first.pid : entry->pid);

    deadlock_read(deadlock, entry, index >= 0 ? get_detection(correlator, index) : nullptr,
                  &correlator->waits);
    for (guint i = 0; i < deadlock->members->len; i++) {
        if (deadlock_get_member(deadlock, i)->logged_wait)
            deadlock_get_member(deadlock, i)->logged_wait->is_in_deadlock = true;
    }
    if (!record_and_check_duplicate(correlator, deadlock, &entry->time) &&
        summary_includes_time(correlator->analyzer->summary, &entry->time))
        incident_analyzer_add_deadlock(correlator->analyzer, deadlock, entry);
    cancel_wait(correlator, lock_waits_find(&correlator->waits, deadlock_get_member(deadlock, 0)->wait.pid),
                &entry->time);
    if (index >= 0)
        g_ptr_array_remove_index(correlator->detection_chains, index);
}

static void add_error(IncidentCorrelator *correlator, const LogEntry *entry, MessageKind kind)
{
    if (kind == MESSAGE_DEADLOCK) {
        add_deadlock(correlator, entry);
        return;
    }

    LockWait *wait = lock_waits_find_for_entry(&correlator->waits, entry);
    resolve_detection(correlator, entry->pid);
    if (kind != MESSAGE_NONE && summary_includes_time(correlator->analyzer->summary, &entry->time))
        incident_analyzer_add_failure(correlator->analyzer, entry, kind, wait);
    cancel_wait(correlator, wait, &entry->time);
}

static void add_pending_error(IncidentCorrelator *correlator)
{
    MessageKind kind;
    const LogEntry *entry = repeated_error_get_entry(correlator->last_error, &kind);

    if (correlator->is_last_error_pending)
        add_error(correlator, entry, kind);
    correlator->is_last_error_pending = false;
}

void correlator_add_entry(IncidentCorrelator *correlator, const LogEntry *entry)
{
    LoggedWait logged;
    MessageKind kind = message_classify(entry, &logged);
    bool is_incident_error = entry->is_error && kind != MESSAGE_NONE;
    bool may_be_from_client = !entry->is_structured && !entry_get_text(entry, FIELD_STATEMENT);
    bool is_server_line = correlator->analyzer->format.is_server_log && entry->pid && !entry->is_client_error;

    if (is_incident_error && may_be_from_client && !is_server_line &&
        repeated_error_merge(correlator->last_error, entry, kind))
        return;

    /* The server's entry has more detail than the client's error for the same deadlock. */
    if (correlator->is_last_error_pending && kind == MESSAGE_DEADLOCK &&
        repeated_error_has_same_cycle(correlator->last_error, entry))
        correlator->is_last_error_pending = false;
    if (entry->is_error)
        add_pending_error(correlator);
    while (correlator->detection_chains->len && entry->time.local_ms &&
           get_detection(correlator, 0)->time.local_ms &&
           log_time_subtract(&entry->time, &get_detection(correlator, 0)->time) > MAX_ERROR_DELAY_MS)
        report_as_caught(correlator, 0);
    if (is_incident_error && may_be_from_client) {
        repeated_error_start(correlator->last_error, entry, kind);
        correlator->is_last_error_pending = true;
        if (is_server_line)
            add_pending_error(correlator);
    } else if (entry->is_error) {
        if (is_incident_error)
            repeated_error_reset(correlator->last_error);
        add_error(correlator, entry, kind);
    } else if (kind != MESSAGE_NONE && kind != MESSAGE_OTHER_WAIT && logged.pid) {
        add_wait_line(correlator, entry, kind, &logged);
    }
}

void correlator_flush_detections(IncidentCorrelator *correlator)
{
    add_pending_error(correlator);
    repeated_error_reset(correlator->last_error);
    while (correlator->detection_chains->len)
        report_as_caught(correlator, 0);
}

void correlator_finish(IncidentCorrelator *correlator)
{
    correlator_flush_detections(correlator);
    while (correlator->waits.by_age.head)
        end_wait(correlator, correlator->waits.by_age.head->data, WAIT_UNENDED);
}

GPtrArray *correlator_describe_new_waits(IncidentCorrelator *correlator)
{
    GPtrArray *samples = g_ptr_array_new_with_free_func((GDestroyNotify)sample_free);

    for (GList *link = correlator->waits.by_age.head; link; link = link->next) {
        LockWait *wait = link->data;

        if (!wait->is_reported && !wait->is_in_deadlock &&
            summary_includes_time(correlator->analyzer->summary, &wait->time))
            g_ptr_array_add(samples, incident_analyzer_describe_wait(correlator->analyzer, wait));
        wait->is_reported = true;
    }
    return samples;
}

#include "engine/oracle/history.h"

#include "base/hash.h"

/* Each read is compared with each write. Of more than this many, the earliest and the latest are kept. */
constexpr guint MAX_OPERATIONS = 2000;
constexpr guint MAX_ANTI_DEPENDENCIES = 2000;

/* The most writes that are kept of one step, among those to rows that no other actor locks or writes. */
constexpr int MAX_UNCONTENDED_WRITES = 256;

/* The actors that use each table and row. The values are ActorSet. */
typedef struct {
    GHashTable *readers;
    GHashTable *writers;
    GHashTable *row_users;
} Usage;

static ActorSet get_actors(GHashTable *actors_by_key, guint64 key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(actors_by_key, HASH_KEY(key)));
}

static void add_actor(GHashTable *actors_by_key, guint64 key, const Operation *operation)
{
    g_hash_table_insert(actors_by_key, HASH_KEY(key),
                        GUINT_TO_POINTER(get_actors(actors_by_key, key) | ACTOR_BIT(operation->step->actor)));
}

static bool has_other_actor(GHashTable *actors_by_key, guint64 key, const Operation *operation)
{
    return get_actors(actors_by_key, key) & ~ACTOR_BIT(operation->step->actor);
}

static gpointer make_request_key(const Step *step, guint64 row)
{
    return HASH_KEY(hash_mix(GPOINTER_TO_SIZE(step), row));
}

static bool is_in_failed_transaction(const History *history, const Step *step)
{
    return history->failure && step->first_in_transaction == history->failure->first_in_transaction;
}

static void index_lock(History *history, Usage *usage, Operation *lock)
{
    const char *sqlstate = lock->step->failure.sqlstate;
    gpointer key = make_request_key(lock->step, lock->object);

    if (lock->lock.target == TARGET_KEY && lock->step == history->failure &&
        (g_str_equal(sqlstate, "23505") || g_str_equal(sqlstate, "23P01")))
        history->failed_key_request = lock;
    if (lock->lock.target != TARGET_ROW)
        return;
    add_actor(usage->row_users, lock->object, lock);
    if (!g_hash_table_contains(history->row_requests, key))
        g_hash_table_insert(history->row_requests, key, lock);
}

/* Returns the write that the failed step attempted and did not perform, or nullptr. */
static const Operation *find_attempted_write(const Trace *trace, const Step *failure)
{
    const Operation *attempt = nullptr;

    for (guint i = 0; failure && i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step != failure)
            continue;
        if (operation->kind == OPERATION_WRITE_QUERY ||
            (operation->kind == OPERATION_READ && operation->read.predicate->flags & READ_IS_WRITE_TARGET))
            attempt = operation;
        else if (operation->kind == OPERATION_WRITE && attempt && attempt->kind == OPERATION_WRITE_QUERY &&
                 attempt->relation == operation->relation)
            attempt = nullptr;
    }
    return attempt;
}

static void index_operations(History *history, Usage *usage, const Trace *trace)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        Operation *operation = trace->operations->pdata[i];

        history->last_operations[operation->step->actor] = operation;
        if (operation->kind == OPERATION_LOCK)
            index_lock(history, usage, operation);
        else if (operation->kind == OPERATION_READ)
            add_actor(usage->readers, operation->relation, operation);
        else if (operation->kind != OPERATION_ROW_COUNT_TEST)
            add_actor(usage->writers, operation->relation, operation);
        if (operation->kind == OPERATION_WRITE)
            add_actor(usage->row_users, operation->object, operation);
    }
}

static bool is_relevant_read(const History *history, const Usage *usage, const Operation *read)
{
    return (!read->step->are_results_discarded || is_in_failed_transaction(history, read->step)) &&
           has_other_actor(usage->writers, read->relation, read);
}

static bool is_relevant_write(const History *history, const Usage *usage, const Operation *write)
{
    return (write_is_committed(write) || is_in_failed_transaction(history, write->step)) &&
           (has_other_actor(usage->readers, write->relation, write) ||
            has_other_actor(usage->row_users, write->object, write));
}

static void sample_operations(GPtrArray *operations)
{
    if (operations->len > MAX_OPERATIONS)
        g_ptr_array_remove_range(operations, MAX_OPERATIONS / 2, operations->len - MAX_OPERATIONS);
}

static void collect_operations(History *history, const Usage *usage, const Trace *trace)
{
    const Operation *attempted_write = find_attempted_write(trace, history->failure);
    g_autoptr(GHashTable) distinct_reads = g_hash_table_new(nullptr, nullptr);
    const Step *writing_steps[MAX_ACTORS] = {};
    int uncontended_counts[MAX_ACTORS] = {};

    for (guint i = 0; i < trace->operations->len; i++) {
        Operation *operation = trace->operations->pdata[i];
        int actor = operation->step->actor;

        if (operation == attempted_write)
            g_ptr_array_add(history->writes, operation);
        if (operation->kind == OPERATION_READ && is_relevant_read(history, usage, operation) &&
            g_hash_table_add(distinct_reads,
                             make_request_key(operation->step, hash_mix(operation->read.predicate->id,
                                                                        operation->read.snapshot.move))))
            g_ptr_array_add(history->reads, operation);
        if (operation->kind != OPERATION_WRITE || !is_relevant_write(history, usage, operation))
            continue;
        if (writing_steps[actor] != operation->step)
            uncontended_counts[actor] = 0;
        writing_steps[actor] = operation->step;
        if (has_other_actor(usage->row_users, operation->object, operation) ||
            ++uncontended_counts[actor] <= MAX_UNCONTENDED_WRITES)
            g_ptr_array_add(history->writes, operation);
    }
    sample_operations(history->reads);
    sample_operations(history->writes);
}

static int get_commit_position(const Operation *write)
{
    return write->kind == OPERATION_WRITE ? write->write.committed.position : MOMENT_NEVER.position;
}

bool write_is_committed(const Operation *write)
{
    return get_commit_position(write) != MOMENT_NEVER.position;
}

bool read_overlaps_write(const Operation *read, const Operation *write)
{
    const Predicate *predicate = read->read.predicate;

    if (read->relation != write->relation)
        return false;
    if (write->kind != OPERATION_WRITE)
        return !(predicate->flags & READ_LOCKS_ROWS);
    return predicate_is_sensitive_to(predicate, write->write.change) &&
           (predicate_may_match(predicate, write->write.change, VERSION_OLD) ||
            predicate_may_match(predicate, write->write.change, VERSION_NEW));
}

/* Returns the request with which a locking read locked the row of `write`, or nullptr. */
static const Operation *find_row_request(const History *history, const Operation *read,
                                         const Operation *write)
{
    return read->read.predicate->flags & READ_LOCKS_ROWS
               ? g_hash_table_lookup(history->row_requests, make_request_key(read->step, write->object))
               : nullptr;
}

/* A locking read returns the latest version of each row that it locks, whatever its snapshot. */
static bool is_visible(const History *history, const Operation *read, const Operation *write)
{
    if (!write_is_committed(write))
        return false;
    if (get_commit_position(write) <= read->read.snapshot.position)
        return true;

    const Operation *request = find_row_request(history, read, write);

    return request && request->lock.result == RESULT_GRANTED &&
           get_commit_position(write) <= request->lock.granted.position;
}

bool history_read_saw_write(const History *history, const Operation *read, const Operation *write)
{
    return read_overlaps_write(read, write) && is_visible(history, read, write);
}

/* Returns true if `read` and `write` form an AntiDependency. The caller has checked that `write` overlaps
 * `read` and is not visible to it. */
static bool is_anti_dependency(const History *history, const Operation *read, const Operation *write)
{
    const Predicate *predicate = read->read.predicate;

    if (!(predicate->flags & READ_LOCKS_ROWS) || !write->write.change->has_version[VERSION_OLD])
        return true;

    const Operation *request = find_row_request(history, read, write);

    /* The scan did not select the row, which matters only if the write makes the row match. */
    if (!request)
        return write->write.change->changed_columns & predicate_get_condition_columns(predicate) &&
               predicate_may_match(predicate, write->write.change, VERSION_NEW);
    /* Writes to one row in succession are no race, unless the client has acted on a row that it had locked.
     */
    return request->lock.result == RESULT_OUTDATED ||
           (request->lock.result == RESULT_GRANTED && !(predicate->flags & READ_IS_WRITE_TARGET) &&
            request->step->transaction_end_move < history->last_operations[read->step->actor]->moment.move);
}

static void compare_read(History *history, guint read_index)
{
    const Operation *read = history->reads->pdata[read_index];

    for (guint i = 0; i < history->writes->len; i++) {
        const Operation *write = history->writes->pdata[i];
        int writer = write->step->actor;

        if (writer == read->step->actor || !read_overlaps_write(read, write))
            continue;
        if (is_visible(history, read, write)) {
            int *seen_commit = &history->seen_commits[read_index][writer];

            *seen_commit = MAX(*seen_commit, get_commit_position(write));
        } else if (is_anti_dependency(history, read, write)) {
            const Operation **first_unseen = &history->unseen_writes[read->step->actor][writer];

            if (history->anti_dependencies->len < MAX_ANTI_DEPENDENCIES || !*first_unseen)
                g_array_append_vals(history->anti_dependencies, &(AntiDependency){read, write}, 1);
            *first_unseen = *first_unseen ? *first_unseen : write;
        }
    }
}

static gint compare_anti_dependencies(gconstpointer a, gconstpointer b, gpointer history)
{
    return is_in_failed_transaction(history, ((const AntiDependency *)b)->read->step) -
           is_in_failed_transaction(history, ((const AntiDependency *)a)->read->step);
}

History *history_new(const Trace *trace, const Step *failure)
{
    History *history = g_new(History, 1);
    g_autoptr(GHashTable) readers = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) writers = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) row_users = g_hash_table_new(nullptr, nullptr);
    Usage usage = {readers, writers, row_users};

    *history = (History){.reads = g_ptr_array_new(),
                         .writes = g_ptr_array_new(),
                         .anti_dependencies = g_array_new(FALSE, FALSE, sizeof(AntiDependency)),
                         .failure = failure,
                         .row_requests = g_hash_table_new(nullptr, nullptr)};
    index_operations(history, &usage, trace);
    collect_operations(history, &usage, trace);
    history->seen_commits = g_malloc0_n(history->reads->len, sizeof *history->seen_commits);
    for (guint i = 0; i < history->reads->len; i++)
        compare_read(history, i);
    g_array_sort_with_data(history->anti_dependencies, compare_anti_dependencies, history);
    return history;
}

void history_free(History *history)
{
    g_ptr_array_unref(history->reads);
    g_ptr_array_unref(history->writes);
    g_array_unref(history->anti_dependencies);
    g_hash_table_unref(history->row_requests);
    g_free(history->seen_commits);
    g_free(history);
}

int history_get_latest_seen_commit(const History *history, guint read_index, int writer)
{
    g_assert(read_index < history->reads->len);
    return history->seen_commits[read_index][writer];
}

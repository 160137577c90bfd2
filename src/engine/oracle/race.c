#include "engine/oracle/race.h"

#include "engine/oracle/history.h"

/* Returns the operation that completes an anomaly pattern, or nullptr. In `anti_dependency`, a read of one
 * actor (the reader) did not see a write of another (the writer). */
typedef const Operation *DependentOperationFinder(const History *history,
                                                  const AntiDependency *anti_dependency);

static bool is_insertion(const Operation *write)
{
    return write->kind == OPERATION_WRITE && !write->write.change->has_version[VERSION_OLD];
}

static bool is_deletion(const Operation *write)
{
    return write->kind == OPERATION_WRITE && !write->write.change->has_version[VERSION_NEW];
}

static bool is_same_actor(const Operation *a, const Operation *b)
{
    return a->step->actor == b->step->actor;
}

/* The reader's own key conflicts with the row that it had searched for. */
static const Operation *find_key_conflict(const History *history, const AntiDependency *anti_dependency)
{
    const Operation *request = history->failed_key_request;

    return request && is_same_actor(request, anti_dependency->read) &&
                   request->relation == anti_dependency->write->relation &&
                   is_insertion(anti_dependency->write)
               ? request
               : nullptr;
}

/* The reader overwrites, or attempts to overwrite, the row version that it did not see. */
static const Operation *find_overwrite(const History *history, const AntiDependency *anti_dependency)
{
    if (anti_dependency->write->kind != OPERATION_WRITE || !write_is_committed(anti_dependency->write))
        return nullptr;
    for (guint i = 0; i < history->writes->len; i++) {
        const Operation *write = history->writes->pdata[i];

        if (!is_same_actor(write, anti_dependency->read))
            continue;
        if (write->kind == OPERATION_WRITE
                ? write->object == anti_dependency->write->object &&
                      write->moment.position > anti_dependency->write->moment.position
                : write->kind == OPERATION_READ && read_overlaps_write(write, anti_dependency->write) &&
                      write->step->last_move >= anti_dependency->write->write.committed.move)
            return write;
    }
    return nullptr;
}

static bool is_later_query(const Operation *read, const AntiDependency *anti_dependency)
{
    return is_same_actor(read, anti_dependency->read) &&
           read->moment.position > anti_dependency->read->moment.position &&
           !(read->read.predicate->flags & READ_IS_WRITE_TARGET) &&
           !(read->origin && g_str_has_prefix(read->origin, "foreign key"));
}

static const Operation *find_second_read(const History *history, const AntiDependency *anti_dependency)
{
    for (guint i = 0; i < history->reads->len; i++) {
        const Operation *read = history->reads->pdata[i];

        if (is_later_query(read, anti_dependency) &&
            history_read_saw_write(history, read, anti_dependency->write))
            return read;
    }
    return nullptr;
}

/* The reader later sees another write that the writer committed with the unseen one, or after it. */
static const Operation *find_skewed_read(const History *history, const AntiDependency *anti_dependency)
{
    for (guint i = 0; write_is_committed(anti_dependency->write) && i < history->reads->len; i++) {
        const Operation *read = history->reads->pdata[i];

        if (is_later_query(read, anti_dependency) &&
            history_get_latest_seen_commit(history, i, anti_dependency->write->step->actor) >=
                anti_dependency->write->write.committed.position)
            return read;
    }
    return nullptr;
}

/* The writer in turn did not see a write of the reader, directly or through other actors. */
static const Operation *find_skewed_write(const History *history, const AntiDependency *anti_dependency)
{
    int reader = anti_dependency->read->step->actor;
    ActorSet reached = ACTOR_BIT(anti_dependency->write->step->actor);

    for (ActorSet visited = 0; visited != reached;) {
        int actor = g_bit_nth_lsf(reached & ~visited, -1);

        if (history->unseen_writes[actor][reader])
            return history->unseen_writes[actor][reader];
        visited |= ACTOR_BIT(actor);
        for (int writer = 0; writer < MAX_ACTORS; writer++)
            reached |= history->unseen_writes[actor][writer] ? ACTOR_BIT(writer) : 0;
    }
    return nullptr;
}

/* The reader has any operation after the unseen write. */
static const Operation *find_later_operation(const History *history, const AntiDependency *anti_dependency)
{
    const Operation *last = history->last_operations[anti_dependency->read->step->actor];

    return last->moment.position > anti_dependency->write->moment.position ? last : nullptr;
}

static bool match_pattern(const History *history, DependentOperationFinder *find_dependent_operation,
                          const char *cause, Race *race)
{
    for (guint i = 0; i < history->anti_dependencies->len; i++) {
        const AntiDependency *anti_dependency = &g_array_index(history->anti_dependencies, AntiDependency, i);
        const Operation *dependent_operation = find_dependent_operation(history, anti_dependency);

        if (dependent_operation) {
            *race = (Race){cause, anti_dependency->read, anti_dependency->write, dependent_operation,
                           .is_key_conflict = find_dependent_operation == find_key_conflict};
            return true;
        }
    }
    return false;
}

/* The patterns are tried in order of decreasing specificity. */
static Race match_patterns(const History *history, bool is_data_correct)
{
    Race race = {.cause = "unknown"};

    if (match_pattern(history, find_key_conflict, "phantom", &race) ||
        (!is_data_correct && match_pattern(history, find_overwrite, "lost_update", &race)))
        return race;
    if (match_pattern(history, find_second_read, "non_repeatable_read", &race)) {
        if (is_insertion(race.write) ||
            (is_deletion(race.write) && !(race.read->read.predicate->flags & READ_IS_SINGLE_ROW)))
            race.cause = "phantom";
        return race;
    }
    if (match_pattern(history, find_skewed_read, "read_skew", &race) ||
        match_pattern(history, find_skewed_write, "write_skew", &race))
        return race;
    if (!match_pattern(history, find_later_operation, "unknown", &race) &&
        history->anti_dependencies->len > 0) {
        race.read = g_array_index(history->anti_dependencies, AntiDependency, 0).read;
        race.write = g_array_index(history->anti_dependencies, AntiDependency, 0).write;
    }
    race.dependent_operation = nullptr;
    return race;
}

static bool has_overlapping_transactions(const Trace *trace)
{
    const Step *previous = nullptr;

    for (guint i = 0; i < trace->timeline->len; i++) {
        const TimelineEntry *entry = &g_array_index(trace->timeline, TimelineEntry, i);

        if (step_is_session_local(entry->step))
            continue;
        if (previous && previous->first_in_transaction != entry->step->first_in_transaction &&
            previous->transaction_end_move >= entry->move)
            return true;
        previous = entry->step;
    }
    return false;
}

static bool is_read_after_wait(const Operation *read, const TimelineEntry *entry)
{
    int wait_position = entry->wait->moment.position;
    /* A statement's scans are logged when it starts, but those of a routine when they execute. */
    bool executes_later = read->moment.position > wait_position ||
                          (read->step == entry->step && !(read->read.predicate->flags & READ_IS_NESTED));

    return read->step->first_in_transaction == entry->step->first_in_transaction && executes_later &&
           read->read.snapshot.position < wait_position && !(read->read.predicate->flags & READ_LOCKS_ROWS);
}

static const Operation *find_read_after_wait(const Trace *trace, const History *history, guint32 relation)
{
    for (guint i = 0; i < trace->timeline->len; i++) {
        const TimelineEntry *entry = &g_array_index(trace->timeline, TimelineEntry, i);

        for (guint j = 0; entry->kind == ENTRY_WAITING && entry->wait && j < history->anti_dependencies->len;
             j++) {
            const Operation *read = g_array_index(history->anti_dependencies, AntiDependency, j).read;

            if (read->relation == relation && is_read_after_wait(read, entry))
                return read;
        }
    }
    return nullptr;
}

/* Returns the actors that used now(), as opposed to only clock_timestamp() or statement_timestamp(). */
static ActorSet find_transaction_time_users(const Trace *trace)
{
    ActorSet actors = 0;

    for (guint i = 0; i < trace->generated_values->len; i++) {
        const GeneratedValue *value = &g_array_index(trace->generated_values, GeneratedValue, i);

        actors |= value->source == SOURCE_TRANSACTION_TIME && value->is_used ? ACTOR_BIT(value->actor) : 0;
    }
    return actors;
}

static void find_clock_inversion(const Trace *trace, Race *race)
{
    ActorSet time_users = find_transaction_time_users(trace);
    const Step *latest_users[MAX_ACTORS] = {}; /* of each actor, the last in a committed transaction */

    for (guint i = 0; i < trace->timeline->len; i++) {
        const TimelineEntry *entry = &g_array_index(trace->timeline, TimelineEntry, i);
        const Step *step = entry->step;

        if (entry->kind != ENTRY_COMPLETED || step->kind != STEP_STATEMENT ||
            !(step->effects & EFFECT_USES_CLOCK) || !(time_users & ACTOR_BIT(step->actor)))
            continue;
        for (int actor = 0; actor < MAX_ACTORS; actor++) {
            const Step *late = latest_users[actor];

            if (late && late->transaction_end_move <= step->last_move &&
                step->first_in_transaction->first_move < late->first_in_transaction->first_move) {
                race->early_clock_user = step;
                race->late_clock_user = late;
                return;
            }
        }
        if (step->is_committed)
            latest_users[step->actor] = step;
    }
}

Race race_classify(const Trace *trace, const Violation *violation)
{
    g_autoptr(History) history =
        history_new(trace, violation->kind == FINDING_ERROR ? violation->step : nullptr);
    Race race = match_patterns(history, violation->is_results_only);

    race.read_after_wait = race.read ? find_read_after_wait(trace, history, race.read->relation) : nullptr;
    race.is_between_transactions = !has_overlapping_transactions(trace);
    find_clock_inversion(trace, &race);
    return race;
}

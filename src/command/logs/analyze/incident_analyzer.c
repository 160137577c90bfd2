#include "command/logs/analyze/incident_analyzer.h"

#include "command/logs/analyze/fingerprint.h"
#include "command/logs/report/scenario_export.h"

/* A longer cycle consists of shorter ones, which give the same information. */
constexpr int MAX_TRANSACTIONS = 16;

static GArray *create_builders(void)
{
    return g_array_new(FALSE, FALSE, sizeof(TransactionBuilder));
}

static void add_builder(GArray *builders, int pid, Slice current, Slice virtual_id)
{
    if (pid && builders->len < MAX_TRANSACTIONS) {
        TransactionBuilder builder = transaction_builder_start(pid, current, virtual_id);

        g_array_append_val(builders, builder);
    }
}

/* Returns the group of the incident. Takes ownership of `sample`. */
static Group *add_to_group(IncidentAnalyzer *analyzer, IncidentKind kind, guint64 fingerprint,
                           guint64 signature, IncidentSample *sample)
{
    Group *group = summary_find_or_add_group(analyzer->summary, kind, fingerprint, signature, sample);
    g_auto(GStrv) relations = sample_list_relations(sample);

    for (int i = 0; relations[i]; i++)
        group_add_name(group->relations, relations[i]);
    if (group->sample && group->sample->score >= sample->score) {
        sample_free(sample);
        return group;
    }
    if (analyzer->writes_scenarios && kind <= INCIDENT_CAUGHT_DEADLOCK)
        scenario_export_write(sample, !summary_get_options(analyzer->summary)->is_masked);
    sample_mask(sample, summary_get_options(analyzer->summary)->is_masked ? MASK_ALL_VALUES : MASK_PASSWORDS);
    summary_set_sample(analyzer->summary, group, sample);
    return group;
}

static void add_entry_names(Group *group, const LogEntry *entry)
{
    group_add_name(group->applications, entry_get_text(entry, FIELD_APPLICATION));
    group_add_name(group->databases, entry_get_text(entry, FIELD_DATABASE));
}

static void add_wait_names(Group *group, const LockWait *wait)
{
    group_add_name(group->applications, wait->application);
    group_add_name(group->databases, wait->database);
}

static GPtrArray *find_transactions(IncidentAnalyzer *analyzer, const Deadlock *deadlock,
                                    const LogEntry *entry, const Position *position)
{
    g_autoptr(GArray) builders = create_builders();

    for (guint i = 0; i < deadlock->members->len; i++) {
        const CycleMember *member = deadlock_get_member(deadlock, i);

        add_builder(builders, member->wait.pid, member->statement,
                    entry && i == 0 ? entry_get_field(entry, FIELD_TRANSACTION) : slice_from_string(""));
    }
    return backward_scan_find_transactions(analyzer->backward_scan, &analyzer->format, position, builders);
}

void incident_analyzer_add_deadlock(IncidentAnalyzer *analyzer, const Deadlock *deadlock,
                                    const LogEntry *entry)
{
    const LockWait *detected = deadlock_get_member(deadlock, 0)->logged_wait;
    IncidentKind kind = entry ? INCIDENT_DEADLOCK : INCIDENT_CAUGHT_DEADLOCK;
    const Position *position = entry ? &entry->position : &detected->position;
    const LogTime *time = entry ? &entry->time : &detected->time;
    guint64 signature = hash_mix(deadlock->signature, kind);
    Group *group = summary_find_by_signature(analyzer->summary, signature);
    bool is_first_in_group = !group && deadlock->members->len <= 3;
    bool scans_backward = !deadlock->is_from_client &&
                          backward_scan_should_run(analyzer->backward_scan, position, is_first_in_group);

    if (!group || scans_backward) {
        GPtrArray *transactions =
            scans_backward ? find_transactions(analyzer, deadlock, entry, position) : nullptr;

        group = add_to_group(analyzer, kind, deadlock->fingerprint, signature,
                             sample_new_for_deadlock(deadlock, position, transactions, analyzer->names));
    }
    summary_count_incident(analyzer->summary, kind, time);
    summary_count_in_group(analyzer->summary, group, time);
    if (entry)
        add_entry_names(group, entry);
    for (guint i = 0; i < deadlock->members->len; i++) {
        if (deadlock_get_member(deadlock, i)->logged_wait)
            add_wait_names(group, deadlock_get_member(deadlock, i)->logged_wait);
    }
}

static IncidentSample *analyze_wait(IncidentAnalyzer *analyzer, const LockWait *wait, bool is_first_in_group)
{
    g_autoptr(GArray) builders = create_builders();
    GPtrArray *transactions = nullptr;

    if (wait->root_pid &&
        backward_scan_should_run(analyzer->backward_scan, &wait->position, is_first_in_group)) {
        add_builder(builders, wait->root_pid, slice_from_string(""), slice_from_string(""));
        transactions = backward_scan_find_transactions(analyzer->backward_scan, &analyzer->format,
                                                       &wait->position, builders);
    }
    return sample_new_for_wait(wait, transactions, analyzer->names);
}

IncidentSample *incident_analyzer_describe_wait(IncidentAnalyzer *analyzer, const LockWait *wait)
{
    IncidentSample *sample = analyze_wait(analyzer, wait, true);

    sample_mask(sample, summary_get_options(analyzer->summary)->is_masked ? MASK_ALL_VALUES : MASK_PASSWORDS);
    return sample;
}

void incident_analyzer_add_wait(IncidentAnalyzer *analyzer, const LockWait *wait, WaitOutcome outcome)
{
    const LoggedLock *lock = &wait->logged.lock;
    bool is_row_wait = lock->kind == WAIT_ON_TRANSACTION || lock->kind == WAIT_ON_TUPLE;
    guint64 fingerprint =
        hash_mix(fingerprint_compute(slice_from_string(wait->statement ? wait->statement : "")),
                 is_row_wait ? 0 : hash_mix(lock->kind, lock->mode));
    Slice relation;
    guint64 address;

    message_find_row(slice_from_string(wait->context ? wait->context : ""), &relation, &address);

    guint64 signature =
        slice_hash(hash_mix(fingerprint, lock->kind == WAIT_ON_RELATION ? lock->identity : 0), relation);
    Group *group = summary_find_by_signature(analyzer->summary, signature);
    if (!group || wait->logged.duration_ms > group->sample->score) {
        bool is_much_longer = !group || wait->logged.duration_ms > 1.5 * group->sample->score;
        IncidentSample *sample = analyze_wait(analyzer, wait, is_much_longer);

        /* A slightly longer wait must not replace a sample that has the blocker's transaction. */
        if (is_much_longer || sample->transactions->len >= group->sample->transactions->len)
            group = add_to_group(analyzer, INCIDENT_WAIT, fingerprint, signature, sample);
        else
            sample_free(sample);
    }
    summary_count_in_group(analyzer->summary, group, &wait->time);
    add_wait_names(group, wait);
    group_add_wait(group, wait, outcome);
}

void incident_analyzer_add_failure(IncidentAnalyzer *analyzer, const LogEntry *entry,
                                   MessageKind message_kind, const LockWait *wait)
{
    IncidentKind kind = message_kind == MESSAGE_LOCK_TIMEOUT ? INCIDENT_TIMEOUT : INCIDENT_SERIALIZATION;
    const char *advice_section = message_kind == MESSAGE_LOCK_TIMEOUT   ? "lock_timeout"
                                 : message_kind == MESSAGE_DEPENDENCIES ? "read_write_dependencies"
                                                                        : "concurrent_update";
    guint64 fingerprint = hash_mix(fingerprint_compute(entry_get_statement(entry)), message_kind);
    guint64 signature = slice_hash_without_digits(hash_mix(fingerprint, wait != nullptr),
                                                  entry_get_field(entry, FIELD_CONTEXT));
    Group *group = summary_find_by_signature(analyzer->summary, signature);

    if (!group) {
        g_autoptr(GArray) builders = create_builders();
        GPtrArray *transactions = nullptr;

        if (backward_scan_should_run(analyzer->backward_scan, &entry->position, true)) {
            add_builder(builders, entry->pid, entry_get_statement(entry),
                        entry_get_field(entry, FIELD_TRANSACTION));
            transactions = backward_scan_find_transactions(analyzer->backward_scan, &analyzer->format,
                                                           &entry->position, builders);
        }
        group =
            add_to_group(analyzer, kind, fingerprint, signature,
                         sample_new_for_failure(entry, advice_section, wait, transactions, analyzer->names));
    }
    summary_count_incident(analyzer->summary, kind, &entry->time);
    summary_count_in_group(analyzer->summary, group, &entry->time);
    add_entry_names(group, entry);
}

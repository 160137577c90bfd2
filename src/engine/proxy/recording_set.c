#include "engine/proxy/recording_set.h"

#include "base/hash.h"

constexpr int MIN_REAL_RUNS = 3;
constexpr int MIN_CONCURRENT_RUNS_OF_FORKS = 2;
constexpr int MAX_RECORDINGS = 256;

struct RecordingSet {
    GPtrArray *recordings; /* one Recording for each sequence of responses */
    GHashTable *reactions; /* received_hash -> identity of the statement or exit that followed */
    int real_run_count;
    int concurrent_run_count;
    bool is_forked;
    bool is_disabled;
    bool is_nondeterministic;
    bool has_varying_requests;
};

RecordingSet *recording_set_new(bool is_forked)
{
    RecordingSet *set = g_atomic_rc_box_new(RecordingSet);

    *set = (RecordingSet){g_ptr_array_new_with_free_func(recording_free), g_hash_table_new(nullptr, nullptr),
                          .is_forked = is_forked};
    return set;
}

RecordingSet *recording_set_ref(RecordingSet *set)
{
    return g_atomic_rc_box_acquire(set);
}

static void clear_set(gpointer data)
{
    RecordingSet *set = data;

    g_ptr_array_unref(set->recordings);
    g_hash_table_unref(set->reactions);
}

void recording_set_unref(RecordingSet *set)
{
    g_atomic_rc_box_release_full(set, clear_set);
}

static guint64 get_final_hash(const Recording *recording)
{
    return recording_get_event(recording, recording->events->len - 1)->received_hash;
}

static bool have_different_requests(const Recording *first, const Recording *second)
{
    for (guint i = 0; i < MIN(first->events->len, second->events->len); i++) {
        const RecordedEvent *event = recording_get_event(first, i);
        const RecordedEvent *other = recording_get_event(second, i);

        if (event->received_hash != other->received_hash)
            break;
        if (!g_bytes_equal(event->bytes, other->bytes))
            return true;
    }
    return false;
}

void recording_set_add_run(RecordingSet *set, Recording *recording)
{
    Recording *earlier = nullptr;

    set->real_run_count++;
    for (guint i = 0; recording && i < set->recordings->len; i++) {
        Recording *other = set->recordings->pdata[i];

        set->has_varying_requests = set->has_varying_requests || have_different_requests(recording, other);
        earlier = get_final_hash(other) == get_final_hash(recording) ? other : earlier;
    }
    if (earlier)
        recording_add_repetition(earlier, recording);
    else if (recording && set->recordings->len < MAX_RECORDINGS)
        g_ptr_array_add(set->recordings, g_steal_pointer(&recording));
    g_clear_pointer(&recording, recording_free);
}

void recording_set_add_concurrent_run(RecordingSet *set)
{
    set->concurrent_run_count++;
}

void recording_set_disable(RecordingSet *set)
{
    set->is_disabled = true;
}

void recording_set_add_reaction(RecordingSet *set, guint64 received_hash, guint64 identity)
{
    gpointer previous_identity = g_hash_table_lookup(set->reactions, HASH_KEY(received_hash));

    set->is_nondeterministic |= previous_identity && previous_identity != HASH_KEY(identity);
    g_hash_table_insert(set->reactions, HASH_KEY(received_hash), HASH_KEY(identity));
}

bool recording_set_is_nondeterministic(const RecordingSet *set)
{
    return set->is_nondeterministic;
}

bool recording_set_has_varying_requests(const RecordingSet *set)
{
    return set->has_varying_requests;
}

bool recording_set_is_exact(const RecordingSet *set)
{
    return set->is_forked && !set->has_varying_requests;
}

bool recording_set_can_play(const RecordingSet *set)
{
    return !set->is_disabled && !set->is_nondeterministic && set->real_run_count >= MIN_REAL_RUNS &&
           (!set->is_forked || set->concurrent_run_count >= MIN_CONCURRENT_RUNS_OF_FORKS) &&
           recording_set_find(set, 0, 0, 0);
}

bool recording_set_is_confirmed(const RecordingSet *set, const Recording *recording)
{
    return recording->is_repeated || (recording_set_is_exact(set) && !recording->has_times);
}

Recording *recording_set_find(const RecordingSet *set, guint position, guint64 received_hash,
                              guint64 sent_hash)
{
    Recording *match = nullptr;

    for (guint i = 0; i < set->recordings->len; i++) {
        Recording *recording = set->recordings->pdata[i];
        const RecordedEvent *event =
            position < recording->events->len ? recording_get_event(recording, position) : nullptr;

        if (event && event->received_hash == received_hash && recording_set_is_confirmed(set, recording) &&
            (!match || event->sent_hash == sent_hash))
            match = recording;
    }
    return match;
}

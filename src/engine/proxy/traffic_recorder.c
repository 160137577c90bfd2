#include "engine/proxy/traffic_recorder.h"

#include "base/hash.h"
#include "engine/proxy/hooks.h"

constexpr int MAX_RECORDING_BYTES = 1 << 20;
constexpr int MAX_CONNECTIONS = 32;
constexpr int NO_CONNECTION = -1;

struct TrafficRecorder {
    RecordingSet *set;
    Recording *alternative; /* matches the responses of a diverged playback, but has sent other values */

    /* The current run */
    Recording *recording; /* owned while recording; nullptr once invalidated */
    bool is_playing;
    guint position; /* index of the next event */
    TrafficDigest *digest;
    guint64 sent_hash;
    const void *connections[MAX_CONNECTIONS];
    guint32 open_connections;  /* a bit for each index of `connections` */
    guint32 busy_connections;  /* those that have sent a request since their last ReadyForQuery */
    int responding_connection; /* its latest responses are not yet followed by an event; or NO_CONNECTION */
    GArray *event_times;       /* in playback, see recording_refresh_times() */
    bool is_login_pending;     /* it was taken from the recording, and not yet added */
    bool has_diverged;
};

TrafficRecorder *recorder_new(RecordingSet *set)
{
    TrafficRecorder *recorder = g_new0(TrafficRecorder, 1);

    recorder->set = set;
    recorder->digest = traffic_digest_new(nullptr);
    recorder->event_times = g_array_new(FALSE, FALSE, sizeof(gint64));
    return recorder;
}

void recorder_free(TrafficRecorder *recorder)
{
    recorder_stop(recorder, nullptr);
    recording_set_unref(recorder->set);
    g_array_unref(recorder->event_times);
    traffic_digest_free(recorder->digest);
    g_free(recorder);
}

static guint64 get_received_hash(const TrafficRecorder *recorder)
{
    return traffic_digest_get_response_hash(recorder->digest);
}

RecordingSet *recorder_get_set(const TrafficRecorder *recorder)
{
    return recorder->set;
}

static void begin_run(TrafficRecorder *recorder, const Trace *trace, Recording *recording, bool is_playing)
{
    traffic_digest_free(recorder->digest);
    *recorder = (TrafficRecorder){.set = recorder->set,
                                  .alternative = recorder->alternative,
                                  .digest = traffic_digest_new(trace),
                                  .recording = recording,
                                  .responding_connection = NO_CONNECTION,
                                  .event_times = g_array_set_size(recorder->event_times, 0),
                                  .is_playing = is_playing};
}

void recorder_start_recording(TrafficRecorder *recorder, const Trace *trace)
{
    begin_run(recorder, trace, recording_new(), false);
}

void recorder_start_playback(TrafficRecorder *recorder, const Trace *trace)
{
    g_assert(recording_set_can_play(recorder->set));
    if (recorder->alternative && !recording_set_is_confirmed(recorder->set, recorder->alternative))
        recorder->alternative = nullptr;
    begin_run(recorder, trace,
              recorder->alternative ? recorder->alternative : recording_set_find(recorder->set, 0, 0, 0),
              true);
}

bool recorder_has_diverged(const TrafficRecorder *recorder)
{
    return recorder->is_playing && recorder->has_diverged;
}

bool recorder_has_alternative(const TrafficRecorder *recorder)
{
    return recorder->alternative != nullptr;
}

const Recording *recorder_get_played_recording(const TrafficRecorder *recorder)
{
    return recorder->is_playing ? recorder->recording : nullptr;
}

void recorder_invalidate(TrafficRecorder *recorder)
{
    if (recorder->is_playing) {
        recorder->has_diverged = true;
        recorder->alternative = nullptr;
    } else {
        g_clear_pointer(&recorder->recording, recording_free);
    }
}

/* Takes ownership of `bytes`. `request` is the message in them if it is a request, and else nullptr. */
static void add_event(TrafficRecorder *recorder, RecordedEventKind kind, int connection_index, GBytes *bytes,
                      const Message *request)
{
    traffic_digest_flush(recorder->digest);

    RecordedEvent event = {kind,
                           connection_index,
                           get_received_hash(recorder),
                           recorder->sent_hash,
                           traffic_digest_get_value_count(recorder->digest),
                           .bytes = bytes,
                           .time_us = g_get_real_time()};
    gsize size = g_bytes_get_size(bytes);

    if (request) {
        event.repeated_values = g_array_new(FALSE, FALSE, sizeof(RepeatedValue));
        event.new_times = g_array_new(FALSE, FALSE, sizeof(NewTime));
        event.summary =
            traffic_digest_add_request(recorder->digest, request, event.repeated_values, event.new_times);
    }
    if (event.summary.has_derived_time && !recorder->is_playing)
        recorder_invalidate(recorder);
    if (recorder->is_playing && recorder->event_times->len == recorder->position)
        g_array_append_val(recorder->event_times, event.time_us);
    recorder->responding_connection = NO_CONNECTION;
    recorder->position++;
    recorder->sent_hash =
        hash_bytes(hash_mix(recorder->sent_hash, connection_index), g_bytes_get_data(bytes, nullptr), size);
    if (recorder->is_playing || !recorder->recording) {
        recorded_event_clear(&event);
        return;
    }
    g_array_append_val(recorder->recording->events, event);
    recorder->recording->has_times |= event.new_times && event.new_times->len > 0;
    recorder->recording->size += size + sizeof event;
    if (recorder->recording->size > MAX_RECORDING_BYTES)
        recorder_invalidate(recorder);
}

static bool is_open(const TrafficRecorder *recorder, int connection_index)
{
    return connection_index >= 0 && recorder->open_connections >> connection_index & 1;
}

/* Returns the index of the open connection, or NO_CONNECTION. */
static int find_connection(const TrafficRecorder *recorder, const void *connection)
{
    for (int index = 0; index < MAX_CONNECTIONS; index++) {
        if (recorder->connections[index] == connection && is_open(recorder, index))
            return index;
    }
    return NO_CONNECTION;
}

static void close_connection(TrafficRecorder *recorder, int connection_index)
{
    recorder->open_connections &= ~(1U << connection_index);
    recorder->busy_connections &= ~(1U << connection_index);
}

void recorder_add_login(TrafficRecorder *recorder, const void *connection, GBytes *startup_parameters)
{
    int index = g_bit_nth_lsf(~recorder->open_connections, -1);

    if (index < 0 || index >= MAX_CONNECTIONS) {
        recorder_invalidate(recorder);
        return;
    }
    recorder->is_login_pending = false;
    recorder->connections[index] = connection;
    recorder->open_connections |= 1U << index;
    add_event(recorder, RECORDED_LOGIN, index, g_bytes_ref(startup_parameters), nullptr);
}

void recorder_add_client_message(TrafficRecorder *recorder, const void *connection, const Message *message)
{
    int index = find_connection(recorder, connection);

    if (!recorder->recording || index == NO_CONNECTION)
        return;

    GByteArray *bytes = g_byte_array_new();
    bool is_request = message->type != 'X' && message->type != HOOK_MESSAGE_TYPE;

    recorder->busy_connections |= is_request ? 1U << index : 0;
    if (message->type == 'X')
        close_connection(recorder, index);
    message_append(bytes, message);
    add_event(recorder, RECORDED_MESSAGE, index, g_byte_array_free_to_bytes(bytes),
              is_request ? message : nullptr);
}

static const RecordedEvent *peek_event(TrafficRecorder *recorder, int connection_index);

/* The program may or may not send more before its other requests end. This event lets a playback select a
 * recording that continues after these responses. */
static void add_ready_event(TrafficRecorder *recorder, int connection_index)
{
    const RecordedEvent *event = peek_event(recorder, connection_index);

    if (recorder->is_playing && (!event || event->kind != RECORDED_READY)) {
        if (event)
            recorder_invalidate(recorder);
        return;
    }
    add_event(recorder, RECORDED_READY, connection_index, g_bytes_new(nullptr, 0), nullptr);
}

void recorder_add_server_message(TrafficRecorder *recorder, const void *connection, const Message *message)
{
    int index = find_connection(recorder, connection);

    if (message->type == 'A')
        recorder_invalidate(recorder);
    if (!recorder->recording || index == NO_CONNECTION)
        return;

    bool is_concurrent = recorder->busy_connections & ~(1U << index);

    if (message->type == 'Z' && !(recorder->busy_connections >> index & 1))
        return;
    if (is_concurrent)
        traffic_digest_add_marker(recorder->digest, index);
    traffic_digest_add_response(recorder->digest, message);
    recorder->responding_connection = index;
    if (message->type != 'Z')
        return;
    recorder->busy_connections &= ~(1U << index);
    if (is_concurrent)
        add_ready_event(recorder, index);
}

void recorder_add_disconnect(TrafficRecorder *recorder, const void *connection)
{
    int index = find_connection(recorder, connection);

    if (index == NO_CONNECTION)
        return;
    close_connection(recorder, index);
    traffic_digest_add_response(recorder->digest, &(Message){.type = 'X'});
}

void recorder_add_step(TrafficRecorder *recorder, guint64 identity)
{
    traffic_digest_flush(recorder->digest);

    guint64 received_hash = get_received_hash(recorder);

    /* While this step waits, another connection's may be sent with no response in between. */
    if (recorder->busy_connections & (recorder->busy_connections - 1))
        traffic_digest_add_marker(recorder->digest, identity);
    if (!recorder->is_playing && recorder->recording)
        recording_set_add_reaction(recorder->set, received_hash, identity);
}

ProcessResult process_result_copy(const ProcessResult *result)
{
    return (ProcessResult){result->status, g_strdup(result->output), g_strdup(result->error_output),
                           result->has_connected, result->is_call};
}

/* May invalidate the recording. */
static void add_exit(TrafficRecorder *recorder, const ProcessResult *result)
{
    recorder->recording->request_hash = traffic_digest_get_request_hash(recorder->digest);
    recorder->recording->result = process_result_copy(result);
    recorder_add_step(recorder, hash_mix(RECORDED_EXIT, result->status));
    recorder->recording->has_times |= traffic_digest_has_masked_time(recorder->digest);
    add_event(recorder, RECORDED_EXIT, NO_CONNECTION, g_bytes_new(nullptr, 0), nullptr);
}

void recorder_stop(TrafficRecorder *recorder, const ProcessResult *result)
{
    if (result && recorder->recording)
        add_exit(recorder, result);
    if (result)
        recording_set_add_run(recorder->set, g_steal_pointer(&recorder->recording));
    if (!recorder->is_playing)
        recorder_invalidate(recorder);
    recorder->recording = nullptr;
    recorder->is_playing = false;
}

static const RecordedEvent *get_next_event(const TrafficRecorder *recorder)
{
    return recording_get_event(recorder->recording, recorder->position);
}

/* Returns true if the rest of `recording` can follow what the playback has sent. */
static bool can_continue_with(const TrafficRecorder *recorder, const Recording *recording)
{
    const RecordedEvent *event = &g_array_index(recording->events, RecordedEvent, recorder->position);

    return event->sent_hash == recorder->sent_hash ||
           (recorder->position >= recording->splice_position &&
            event->value_count == traffic_digest_get_value_count(recorder->digest));
}

static void switch_recording(TrafficRecorder *recorder)
{
    recorder->alternative = recording_set_find(recorder->set, recorder->position, get_received_hash(recorder),
                                               recorder->sent_hash);
    recorder->has_diverged = !recorder->alternative || !can_continue_with(recorder, recorder->alternative);
    recorder->recording = recorder->has_diverged ? recorder->recording : recorder->alternative;
}

/* Returns the next event of the playback if the responses before it have arrived. `connection_index` is that
 * of a connection which has all its responses, or NO_CONNECTION. If those are the latest responses, or no
 * other connection waits for any, this switches to a recording that matches them. */
static const RecordedEvent *peek_event(TrafficRecorder *recorder, int connection_index)
{
    bool expects_event = connection_index == NO_CONNECTION
                             ? !recorder->busy_connections
                             : connection_index == recorder->responding_connection ||
                                   !(recorder->busy_connections & ~(1U << connection_index));

    if (!recorder->is_playing || recorder->has_diverged)
        return nullptr;
    if (expects_event)
        traffic_digest_flush(recorder->digest);
    if (get_next_event(recorder)->received_hash != get_received_hash(recorder)) {
        if (!expects_event)
            return nullptr;
        switch_recording(recorder);
    }

    const RecordedEvent *event = get_next_event(recorder);

    if (!recorder->has_diverged &&
        (event->kind == RECORDED_MESSAGE ? !is_open(recorder, event->connection_index)
                                         : event->kind == RECORDED_EXIT && recorder->open_connections))
        recorder_invalidate(recorder);
    return recorder->has_diverged ? nullptr : event;
}

GBytes *recorder_take_login(TrafficRecorder *recorder)
{
    const RecordedEvent *event = recorder->is_login_pending ? nullptr : peek_event(recorder, NO_CONNECTION);

    recorder->is_login_pending |= event && event->kind == RECORDED_LOGIN;
    return event && event->kind == RECORDED_LOGIN ? event->bytes : nullptr;
}

void recorder_load_message(TrafficRecorder *recorder, const void *connection, GByteArray *input)
{
    int index = find_connection(recorder, connection);
    const RecordedEvent *event = index == NO_CONNECTION ? nullptr : peek_event(recorder, index);
    guint start = input->len;

    if (!event || event->kind != RECORDED_MESSAGE || event->connection_index != index)
        return;
    g_byte_array_append(input, g_bytes_get_data(event->bytes, nullptr), g_bytes_get_size(event->bytes));
    g_array_append_vals(recorder->event_times,
                        &(gint64){recording_read_clock(recorder->recording, recorder->position)}, 1);
    recording_refresh_times(recorder->recording, recorder->position,
                            &g_array_index(recorder->event_times, gint64, 0),
                            (char *)input->data + start + MESSAGE_HEADER_SIZE);
    for (guint i = 0; event->repeated_values && i < event->repeated_values->len; i++) {
        RepeatedValue value = g_array_index(event->repeated_values, RepeatedValue, i);
        const char *text = event->sent_hash != recorder->sent_hash && value.value_index < event->value_count
                               ? traffic_digest_get_value(recorder->digest, value.value_index)
                               : nullptr;

        if (text && strlen(text) != value.length) {
            g_byte_array_set_size(input, start);
            recorder->alternative = recorder->recording;
            recorder->has_diverged = true;
            return;
        }
        if (text)
            memcpy(input->data + start + MESSAGE_HEADER_SIZE + value.offset, text, value.length);
    }
}

const ProcessResult *recorder_peek_exit(TrafficRecorder *recorder)
{
    const RecordedEvent *event = peek_event(recorder, NO_CONNECTION);

    return event && event->kind == RECORDED_EXIT ? &recorder->recording->result : nullptr;
}

bool recorder_has_due_event(const TrafficRecorder *recorder)
{
    const RecordedEvent *event = recorder->is_playing ? get_next_event(recorder) : nullptr;

    return event && recorder->busy_connections && event->received_hash == get_received_hash(recorder) &&
           (event->kind == RECORDED_LOGIN || event->kind == RECORDED_MESSAGE);
}

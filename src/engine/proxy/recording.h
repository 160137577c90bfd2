/* The recorded traffic of one run of a program. See "Recordings" in README.md. */
#pragma once

#include "engine/proxy/traffic_digest.h"

constexpr guint MESSAGE_HEADER_SIZE = 5;

typedef enum : uint8_t {
    RECORDED_LOGIN,
    RECORDED_MESSAGE,
    RECORDED_READY, /* a ReadyForQuery while another connection has a request outstanding */
    RECORDED_EXIT,
} RecordedEventKind;

typedef struct {
    RecordedEventKind kind;
    int connection_index;
    guint64 received_hash; /* of all responses before this event */
    guint64 sent_hash;     /* of all client messages before this event */
    guint value_count;     /* see traffic_digest_get_value_count(); likewise before this event */
    GBytes *bytes;
    GArray *repeated_values; /* of a request; else nullptr */
    GArray *new_times;       /* likewise; recording_add_repetition() keeps those that need a replacement */
    RequestSummary summary;
    bool follows_clock_reading;
    gint64 time_us; /* the Unix time at which it was recorded */
} RecordedEvent;

/* The events of one run of the program. */
typedef struct {
    GArray *events; /* RecordedEvent */
    gsize size;     /* in bytes */
    ProcessResult result;
    guint64 request_hash;  /* see traffic_digest_get_request_hash() */
    guint splice_position; /* from this event on, its real runs sent equal requests, except for repeated
                              values */
    bool is_repeated;      /* the last two real runs with these responses had the same `request_hash` */
    bool has_times;        /* a request has a time, or the hash of the responses ignores one */
} Recording;

[[nodiscard]] Recording *recording_new(void);
void recording_free(gpointer data);
void recorded_event_clear(gpointer event);

static inline const RecordedEvent *recording_get_event(const Recording *recording, guint position)
{
    return &g_array_index(recording->events, RecordedEvent, position);
}

/* Learns from `repetition`, which has received the same responses, which values vary between runs. */
void recording_add_repetition(Recording *recording, const Recording *repetition);

/* Returns the Unix time at which a playback reaches the event at `position`. If the program has read its
 * clock just before that event, this waits for a new millisecond, so that the order of times survives
 * rounding. */
gint64 recording_read_clock(const Recording *recording, guint position);

/* Replaces each time in `body`, a copy of the message at `position`, that came from the program's clock.
 * `event_times` has the results of recording_read_clock() up to that position. */
void recording_refresh_times(const Recording *recording, guint position, const gint64 *event_times,
                             char *body);

/* Hashes what a program has received in one run, so that two runs have the same hash if the responses differ
 * only in values that change in every run. See "Recordings" in README.md. */
#pragma once

#include "engine/trace/trace.h"
#include "pg/wire/message.h"

typedef struct TrafficDigest TrafficDigest;

/* Call it before the run's first statement. Only the functions that add or flush use `trace`. */
[[nodiscard]] TrafficDigest *traffic_digest_new(const Trace *trace);
void traffic_digest_free(TrafficDigest *digest);

void traffic_digest_add_response(TrafficDigest *digest, const Message *message);

/* Hashes something else that the program can notice, such as which of its connections has responded. */
void traffic_digest_add_marker(TrafficDigest *digest, guint64 marker);

/* Hashes the rows that have been added. The trace must have the generated values of their statements. */
void traffic_digest_flush(TrafficDigest *digest);

/* A UUID, time, or long decimal or hexadecimal number in a request that the program has already sent in this
 * run. */
typedef struct {
    guint offset; /* in the message's body */
    guint length;
    guint value_index; /* of its first occurrence, among all such values of the run */
} RepeatedValue;

/* A time in a request that no earlier request of the program has had. */
typedef struct {
    guint offset; /* in the message's body */
    guint length;
    gint64 time_us; /* a Unix time */
} NewTime;

typedef struct {
    guint64 hash;          /* ignores UUIDs and times, and has the index in place of a RepeatedValue */
    bool has_derived_time; /* one that may be computed from a masked time (see below) */
} RequestSummary;

/* Appends each RepeatedValue and each NewTime of the message to those arrays. */
RequestSummary traffic_digest_add_request(TrafficDigest *digest, const Message *message,
                                          GArray *repeated_values, GArray *new_times);

/* Adds `shift_us` to the text of a NewTime, and keeps its format. */
void shift_time_text(char *text, guint length, gint64 shift_us);

/* A masked time is a received time that derives from this run's clock. The response hash has its order in
 * place of its value. */
bool traffic_digest_has_masked_time(const TrafficDigest *digest);
guint traffic_digest_get_value_count(const TrafficDigest *digest);

/* Returns the text of a value that was sent. `digest` owns it. */
const char *traffic_digest_get_value(const TrafficDigest *digest, guint value_index);

/* Rows that are not flushed give a hash that no flushed digest has. */
guint64 traffic_digest_get_response_hash(const TrafficDigest *digest);

/* Returns a hash of the requests since the first masked time, without the values that have another origin.
 * If it is equal in two runs with the same response hash, those times have had no effect on the program. */
guint64 traffic_digest_get_request_hash(const TrafficDigest *digest);

/* Records the traffic of one program, and plays a recording back instead of starting the program for as long
 * as the server's responses match the recorded ones. See README.md. */
#pragma once

#include "engine/proxy/recording_set.h"

typedef struct TrafficRecorder TrafficRecorder;

/* Takes ownership of a reference to `set`, which other recorders may use too. */
[[nodiscard]] TrafficRecorder *recorder_new(RecordingSet *set);
void recorder_free(TrafficRecorder *recorder);

RecordingSet *recorder_get_set(const TrafficRecorder *recorder);

/* One of these two begins each run. Playback requires recording_set_can_play(). `trace` must stay valid
 * until recorder_stop(). */
void recorder_start_recording(TrafficRecorder *recorder, const Trace *trace);
void recorder_start_playback(TrafficRecorder *recorder, const Trace *trace);

/* Ends the run. `result` is nullptr unless a real program has exited; the recorder copies it. */
void recorder_stop(TrafficRecorder *recorder, const ProcessResult *result);

/* Returns true if playback is in progress and the responses no longer match the recording. */
bool recorder_has_diverged(const TrafficRecorder *recorder);

/* After a divergence, returns true if another recording matches the responses. The next playback uses it. */
bool recorder_has_alternative(const TrafficRecorder *recorder);

/* Returns nullptr unless playback is in progress. */
const Recording *recorder_get_played_recording(const TrafficRecorder *recorder);

/* The program's connections call these, during both recording and playback. `connection` identifies the
 * caller. `identity` is a PreparedStatement's. */
void recorder_add_login(TrafficRecorder *recorder, const void *connection, GBytes *startup_parameters);
void recorder_add_client_message(TrafficRecorder *recorder, const void *connection, const Message *message);
void recorder_add_server_message(TrafficRecorder *recorder, const void *connection, const Message *message);
void recorder_add_disconnect(TrafficRecorder *recorder, const void *connection); /* by a fault */
void recorder_add_step(TrafficRecorder *recorder, guint64 identity);

/* Call it when the run depends on timing. Discards the recording in progress, or makes playback diverge. */
void recorder_invalidate(TrafficRecorder *recorder);

/* During playback, each returns the next recorded event if it is of that kind, and otherwise nullptr. The
 * recorder owns the result. Adding the event with a function above advances to the next one. A login is
 * returned only once. */
GBytes *recorder_take_login(TrafficRecorder *recorder);
const ProcessResult *recorder_peek_exit(TrafficRecorder *recorder);

/* Likewise appends the next recorded message to `input`, if it belongs to this connection. */
void recorder_load_message(TrafficRecorder *recorder, const void *connection, GByteArray *input);

/* Returns true if the playback is about to open a connection or send a message while a request is
 * outstanding. */
bool recorder_has_due_event(const TrafficRecorder *recorder);

/* Returns a deep copy, whose strings the caller owns. */
[[nodiscard]] ProcessResult process_result_copy(const ProcessResult *result);

/* All recordings of one program, and what they show about it. See "Recordings" in README.md. */
#pragma once

#include "engine/proxy/recording.h"

typedef struct RecordingSet RecordingSet;

/* `is_forked` says that every real run is a fork of one process, so that only the clock and random values
 * can make two of them differ. References may be released on any thread. */
[[nodiscard]] RecordingSet *recording_set_new(bool is_forked);
[[nodiscard]] RecordingSet *recording_set_ref(RecordingSet *set);
void recording_set_unref(RecordingSet *set);

/* Counts a real run (one of a started process, not a playback) that has exited. Takes ownership of its
 * `recording`, which ends with RECORDED_EXIT, or is nullptr if the run cannot be played. */
void recording_set_add_run(RecordingSet *set, Recording *recording);

/* Counts a run that was not serial, and in which all programs were real. Only such a run can show that they
 * share state outside the database. */
void recording_set_add_concurrent_run(RecordingSet *set);

/* Makes recording_set_can_play() false from now on. */
void recording_set_disable(RecordingSet *set);

/* Records a reaction: the statement or exit with `identity` has followed the responses with `received_hash`.
 */
void recording_set_add_reaction(RecordingSet *set, guint64 received_hash, guint64 identity);

/* Returns true if the program has ever reacted in two ways to the same responses. */
bool recording_set_is_nondeterministic(const RecordingSet *set);

/* Returns true if two real runs have sent different bytes after the same responses. */
bool recording_set_has_varying_requests(const RecordingSet *set);

/* Returns true if the runs are forks whose requests have never varied. */
bool recording_set_is_exact(const RecordingSet *set);

/* Returns true once enough real runs have confirmed a recording. */
bool recording_set_can_play(const RecordingSet *set);
bool recording_set_is_confirmed(const RecordingSet *set, const Recording *recording);

/* Returns a confirmed recording that has `received_hash` at `position`, preferably with `sent_hash` too, or
 * nullptr. The set owns it. */
Recording *recording_set_find(const RecordingSet *set, guint position, guint64 received_hash,
                              guint64 sent_hash);

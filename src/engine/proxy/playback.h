/* Decides for each run whether the programs are started as processes ("real" programs), or played back from
 * their recordings. */
#pragma once

#include "engine/proxy/proxy.h"

/* A zeroed Playback neither records nor plays. */
typedef struct {
    Proxy *proxy;
    int actor_count;
    ActorSet selected_actors; /* in this run */
    ActorSet played_actors;   /* those of them that are not started */
    bool is_serial;           /* this run */
    bool has_played;          /* a playback has run to its end */
    int failed_attempt_count; /* consecutive playbacks that diverged */
    ActorSet real_actors;     /* the next run must start these programs */
    bool is_disabled;         /* a program waits for another outside the server, which no recording shows */
} Playback;

/* Gives each actor's listener a recorder. `proxy` must outlive `playback`. */
void playback_init(Playback *playback, Proxy *proxy, int actor_count);

/* Call it between runs. It keeps ProgramFlags.recording_sets. */
void playback_discard_recordings(Playback *playback);

/* Sets `played_actors`, and starts recording or playback for each selected actor. */
void playback_begin_run(Playback *playback, const ActorSelection *selection, Trace *trace);

/* Sets `is_disabled`, also for the later searches that share these recordings. */
void playback_disable(Playback *playback);

/* Returns true if this run plays some program, and starts none. */
bool playback_plays_all_actors(const Playback *playback);

/* Opens the recorded connections that are due, and sets *has_connected if there were any. Fails with
 * RUN_ERROR_RESTART if a playback has diverged. */
[[nodiscard]] bool playback_advance(Playback *playback, bool *has_connected, GError **error);

/* Returns true if the actor's playback must advance before its pending request is scheduled. */
bool playback_has_due_event(const Playback *playback, int actor);

/* Returns the recorded result if the actor's playback has reached its exit, and otherwise nullptr. The
 * recorder owns it. */
const ProcessResult *playback_get_result(const Playback *playback, int actor);

/* `trace` must hold the process results of `exited_actors`, the real programs that have exited. Fails with
 * RUN_ERROR_RESTART if a playback is stuck before its end or may have repeated a random value, and with
 * RUN_ERROR_INCOMPLETE if a program that was played back has turned out to be nondeterministic. */
[[nodiscard]] bool playback_end_run(Playback *playback, const Trace *trace, ActorSet exited_actors,
                                    GError **error);

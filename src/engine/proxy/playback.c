#include "engine/proxy/playback.h"

#include "engine/proxy/programs.h"
#include "engine/scheduler/runner.h"

/* A playback attempt takes a few milliseconds, and each one finds a better recording for at least one actor.
 */
constexpr int ATTEMPTS_PER_ACTOR = 4;

static TrafficRecorder *get_recorder(const Playback *playback, int actor)
{
    return proxy_get_listener(playback->proxy, actor)->recorder;
}

static RecordingSet *get_set(const Playback *playback, int actor)
{
    return recorder_get_set(get_recorder(playback, actor));
}

/* With `shared_set` nullptr, the recorder gets an empty set of its own. */
static void replace_recorder(const Playback *playback, int actor, RecordingSet *shared_set)
{
    ProxyListener *listener = proxy_get_listener(playback->proxy, actor);

    g_clear_pointer(&listener->recorder, recorder_free);
    listener->recorder = recorder_new(shared_set ? recording_set_ref(shared_set) : recording_set_new(false));
}

void playback_init(Playback *playback, Proxy *proxy, int actor_count)
{
    *playback = (Playback){.proxy = proxy, .actor_count = actor_count};
    playback_discard_recordings(playback);
}

void playback_discard_recordings(Playback *playback)
{
    for (int actor = 0; actor < playback->actor_count; actor++) {
        const ProgramFlags *flags = proxy_get_pool(playback->proxy)->options->context;

        replace_recorder(playback, actor, flags->recording_sets[actor]);
    }
    playback->has_played = false;
}

/* Two actors that play one set of recordings would send the same random values. */
static void separate_varying_sets(const Playback *playback)
{
    for (int actor = 1; actor < playback->actor_count; actor++) {
        for (int other = 0; other < actor; other++) {
            const RecordingSet *set = get_set(playback, actor);

            if (set == get_set(playback, other) && recording_set_has_varying_requests(set))
                replace_recorder(playback, actor, nullptr);
        }
    }
}

/* Returns true if two actors have played a recording whose requests may have random values. */
static bool has_shared_unrepeated_recording(const Playback *playback)
{
    for (int actor = 1; actor < playback->actor_count; actor++) {
        const Recording *recording = recorder_get_played_recording(get_recorder(playback, actor));

        for (int other = 0; recording && !recording->is_repeated && other < actor; other++) {
            if (recording == recorder_get_played_recording(get_recorder(playback, other)))
                return true;
        }
    }
    return false;
}

void playback_begin_run(Playback *playback, const ActorSelection *selection, Trace *trace)
{
    bool can_play = !selection->disables_playback && !playback->is_disabled &&
                    playback->failed_attempt_count < ATTEMPTS_PER_ACTOR * playback->actor_count;

    separate_varying_sets(playback);
    playback->selected_actors = (ACTOR_BIT(playback->actor_count) - 1) & ~selection->excluded_actors;
    playback->is_serial = selection->is_serial;
    for (int actor = -1; (actor = g_bit_nth_lsf(playback->selected_actors, actor)) >= 0;)
        can_play &= recording_set_can_play(get_set(playback, actor));
    playback->played_actors = can_play ? playback->selected_actors & ~playback->real_actors : 0;
    for (int actor = -1; (actor = g_bit_nth_lsf(playback->selected_actors, actor)) >= 0;)
        (playback->played_actors & ACTOR_BIT(actor) ? recorder_start_playback : recorder_start_recording)(
            get_recorder(playback, actor), trace);
    trace->coverage_gaps |= playback->played_actors ? GAP_RECORDED : 0;
}

void playback_disable(Playback *playback)
{
    playback->is_disabled = true;
    for (int actor = 0; actor < playback->actor_count; actor++)
        recording_set_disable(get_set(playback, actor));
}

bool playback_plays_all_actors(const Playback *playback)
{
    return playback->played_actors && playback->played_actors == playback->selected_actors;
}

static bool fail_with_restart(GError **error)
{
    g_set_error_literal(error, RUN_ERROR, RUN_ERROR_RESTART, "no recording matches this schedule");
    return false;
}

bool playback_advance(Playback *playback, bool *has_connected, GError **error)
{
    for (int actor = -1; (actor = g_bit_nth_lsf(playback->played_actors, actor)) >= 0;) {
        TrafficRecorder *recorder = get_recorder(playback, actor);
        GBytes *startup_parameters = recorder_take_login(recorder);

        if (startup_parameters)
            proxy_add_playback_client(playback->proxy, actor, startup_parameters);
        *has_connected |= startup_parameters != nullptr;
        if (recorder_has_diverged(recorder))
            return fail_with_restart(error);
    }
    return true;
}

bool playback_has_due_event(const Playback *playback, int actor)
{
    return playback->played_actors & ACTOR_BIT(actor) &&
           recorder_has_due_event(get_recorder(playback, actor));
}

const ProcessResult *playback_get_result(const Playback *playback, int actor)
{
    return playback->played_actors & ACTOR_BIT(actor) ? recorder_peek_exit(get_recorder(playback, actor))
                                                      : nullptr;
}

static bool fail_nondeterministic(const Playback *playback, int actor, GError **error)
{
    g_set_error(
        error, RUN_ERROR, RUN_ERROR_INCOMPLETE,
        "%s behaves differently after the same results, so the schedules that were played from its "
        "recordings prove nothing\n"
        "HINT: does what it sends depend on random values, the clock or something outside the database?",
        scenario_get_actor_name(proxy_get_pool(playback->proxy)->options->scenario, actor));
    return false;
}

/* Returns the actors that the repetition of this run must start. The others' playback could diverge too, and
 * end a started program early, unless they have finished or the run is serial. */
static ActorSet choose_real_actors(const Playback *playback, ActorSet unrecorded_actors,
                                   ActorSet finished_actors)
{
    bool plays_others = (unrecorded_actors | finished_actors) == playback->selected_actors ||
                        (playback->is_serial && playback_plays_all_actors(playback));

    for (int actor = 0; actor < playback->actor_count; actor++)
        plays_others &= recording_set_is_exact(get_set(playback, actor));
    return plays_others || !unrecorded_actors ? unrecorded_actors : playback->selected_actors;
}

static void count_concurrent_run(const Playback *playback)
{
    for (int actor = 0; actor < playback->actor_count; actor++) {
        if (actor == 0 || get_set(playback, actor) != get_set(playback, actor - 1))
            recording_set_add_concurrent_run(get_set(playback, actor));
    }
}

bool playback_end_run(Playback *playback, const Trace *trace, ActorSet exited_actors, GError **error)
{
    bool is_invalid = has_shared_unrepeated_recording(playback);
    ActorSet finished_actors = exited_actors;
    ActorSet unrecorded_actors = 0;
    int nondeterministic_actor = NO_ACTOR;

    for (int actor = 0; actor < playback->actor_count; actor++) {
        TrafficRecorder *recorder = get_recorder(playback, actor);

        finished_actors |= recorder_peek_exit(recorder) ? ACTOR_BIT(actor) : 0;
        if (recorder_has_diverged(recorder) && !recorder_has_alternative(recorder))
            unrecorded_actors |= ACTOR_BIT(actor);
        recorder_stop(recorder, exited_actors & ACTOR_BIT(actor) ? &trace->process_results[actor] : nullptr);
        if (recording_set_is_nondeterministic(get_set(playback, actor)))
            nondeterministic_actor = actor;
    }
    if (!playback->is_serial && exited_actors == playback->selected_actors)
        count_concurrent_run(playback);

    bool is_complete = !is_invalid && !(playback->played_actors & ~finished_actors);

    /* Unlike its recording, a real program that is stuck may still time out and continue. */
    is_invalid |= !is_complete && trace->stuck_actors;
    playback->real_actors = is_invalid ? playback->selected_actors
                                       : choose_real_actors(playback, unrecorded_actors, finished_actors);
    playback->failed_attempt_count = is_complete ? 0 : playback->failed_attempt_count + 1;
    playback->has_played |= playback->played_actors && is_complete;
    if (nondeterministic_actor != NO_ACTOR && playback->has_played)
        return fail_nondeterministic(playback, nondeterministic_actor, error);
    return !is_invalid || fail_with_restart(error);
}

#include "engine/script/script_driver.h"

#include "engine/script/script_actor.h"

typedef struct {
    ActorDriver base;
    Sandbox *sandbox;
    int actor_count;
    int sandbox_generation; /* in which the connections were opened */
    ScriptActor actors[MAX_ACTORS];
} ScriptDriver;

static void disconnect_actor(const ScriptDriver *driver, ScriptActor *actor)
{
    if (actor->session && driver->sandbox->observer)
        observer_expect_exit(driver->sandbox->observer, PQbackendPID(actor->session->connection));
    script_actor_disconnect(actor);
}

static void disconnect_all(ActorDriver *base)
{
    ScriptDriver *driver = (ScriptDriver *)base;

    for (int i = 0; i < driver->actor_count; i++) {
        disconnect_actor(driver, &driver->actors[i]);
        script_actor_stop(&driver->actors[i]);
    }
}

static bool start_run(ActorDriver *base, const ActorSelection *selection, Trace *, GError **error)
{
    ScriptDriver *driver = (ScriptDriver *)base;

    if (driver->sandbox_generation != driver->sandbox->generation)
        disconnect_all(base);
    driver->sandbox_generation = driver->sandbox->generation;
    for (int i = 0; i < driver->actor_count; i++) {
        if (!((const ScenarioActor *)driver->sandbox->options.scenario->actors->pdata[i])->script)
            continue;
        if (!driver->actors[i].session && !script_actor_connect(&driver->actors[i], error))
            return false;
        script_actor_start(&driver->actors[i], selection);
    }
    return true;
}

static ActorState get_actor_state(ActorDriver *base, int actor, Request *request)
{
    return script_actor_get_state(&((ScriptDriver *)base)->actors[actor], request);
}

static bool send_step(ActorDriver *base, int actor, Step *step, GError **error)
{
    return script_actor_send_step(&((ScriptDriver *)base)->actors[actor], step, error);
}

static bool is_executing(const ScriptActor *actor)
{
    return actor->is_waiting_for_response && actor->connection.slot->state == SLOT_EXECUTING;
}

bool script_driver_is_executing(const ActorDriver *base)
{
    const ScriptDriver *driver = (const ScriptDriver *)base;

    for (int i = 0; i < driver->actor_count; i++) {
        if (is_executing(&driver->actors[i]))
            return true;
    }
    return false;
}

static bool poll_events(ActorDriver *base, gint64 deadline, GError **error)
{
    ScriptDriver *driver = (ScriptDriver *)base;
    ScriptActor *polled_actors[MAX_ACTORS];
    int sockets[MAX_ACTORS];
    int count = 0;

    for (int i = 0; i < driver->actor_count; i++) {
        ScriptActor *actor = &driver->actors[i];

        if (!is_executing(actor))
            continue;
        polled_actors[count] = actor;
        sockets[count++] = PQsocket(actor->session->connection);
        /* Sending may already have read the response, which then never shows on the socket. */
        deadline = PQisBusy(actor->session->connection) ? deadline : 0;
    }
    if (count > 0 && deadline > 0)
        sockets_wait_for_input(sockets, count, deadline);
    for (int i = 0; i < count; i++) {
        if (!script_actor_receive(polled_actors[i], error))
            return false;
    }
    return true;
}

static bool reset_session(const ScriptDriver *driver, const ScriptActor *actor, GError **error)
{
    g_autofree char *role_statement = sandbox_build_role_statement(driver->sandbox);
    const char *const statements[] = {"ROLLBACK", "DISCARD ALL", role_statement, nullptr};

    return session_send_each(actor->session, statements + (actor->connection.block == BLOCK_NONE), error);
}

static bool finish_run(ActorDriver *base, GError **error)
{
    ScriptDriver *driver = (ScriptDriver *)base;
    ScriptActor *end = driver->actors + driver->actor_count;

    for (ScriptActor *actor = driver->actors; actor < end; actor++) {
        if (actor->is_waiting_for_response &&
            !sandbox_terminate_backend(driver->sandbox, actor->connection.pid, error))
            return false;
        if (actor->is_waiting_for_response || (actor->session && actor->connection.slot->has_custom_setting))
            disconnect_actor(driver, actor);
    }
    for (ScriptActor *actor = driver->actors; actor < end; actor++) {
        if (actor->session && actor->step && !reset_session(driver, actor, error))
            return false;
    }
    for (ScriptActor *actor = driver->actors; actor < end; actor++) {
        if (actor->session &&
            !session_wait_for_response(actor->session, driver->sandbox->options.deadline, error))
            return false;
        script_actor_stop(actor);
    }
    return true;
}

static void free_driver(ActorDriver *base)
{
    disconnect_all(base);
    g_free(base);
}

ActorDriver *script_driver_new(Sandbox *sandbox)
{
    ScriptDriver *driver = g_new(ScriptDriver, 1);

    g_assert(sandbox->observer);
    *driver = (ScriptDriver){.base = {.start = start_run,
                                      .get_actor_state = get_actor_state,
                                      .send_step = send_step,
                                      .poll_events = poll_events,
                                      .finish = finish_run,
                                      .disconnect = disconnect_all,
                                      .free = free_driver},
                             .sandbox = sandbox,
                             .actor_count = (int)sandbox->options.scenario->actors->len};
    for (int i = 0; i < driver->actor_count; i++)
        driver->actors[i] = (ScriptActor){.sandbox = sandbox, .index = i};
    return &driver->base;
}

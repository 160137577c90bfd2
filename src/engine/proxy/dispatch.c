#include "engine/proxy/dispatch.h"

#include "base/hash.h"
#include "engine/proxy/idle_detector.h"

/* The active request counts as queued after this idle time, plus twice its `solo_max_idle_us`. */
constexpr gint64 IDLE_TIMEOUT_US = 10'000;

/* Replaces IDLE_TIMEOUT_US until the service has queued a request for the first time. */
constexpr gint64 INITIAL_IDLE_TIMEOUT_US = 250'000;

/* The least wait for statements after a request's response, unless the request is known to end after the
 * results that it has received. */
constexpr gint64 AFTER_RESPONSE_TIMEOUT_US = 100'000;

/* One expiry of AFTER_RESPONSE_TIMEOUT_US may be due to a stall of the machine. */
constexpr int MIN_EXPIRY_COUNT = 2;

/* A request that is in a transaction has a connection, and seldom waits for another. */
constexpr gint64 IN_TRANSACTION_TIMEOUT_US = G_USEC_PER_SEC;

/* When no request can continue, they count as stuck after STUCK_TIMEOUT_US of idle time, plus twice the
 * largest `solo_max_idle_us`. INITIAL_STUCK_TIMEOUT_US applies if one has never run alone, and
 * REPEATED_STUCK_TIMEOUT_US once the service has been stuck. */
constexpr gint64 STUCK_TIMEOUT_US = 3 * G_TIME_SPAN_SECOND;
constexpr gint64 INITIAL_STUCK_TIMEOUT_US = 10 * G_TIME_SPAN_SECOND;
constexpr gint64 REPEATED_STUCK_TIMEOUT_US = 50'000;

typedef struct {
    const Process *process;          /* nullptr until the request is made */
    bool is_queued;                  /* presumed to wait inside the service, as for a pooled connection */
    guint64 after_response_identity; /* of a statement begun after its process exited, in any run; or 0 */
    bool is_after_response;          /* it has begun a transaction or statement after that exit */
    bool ran_concurrently;
    guint64 history_hash; /* of its statements so far */
    gint64 start_time;
    int last_pid; /* of the backend of its latest statement, or 0 */
    gint64 queued_time;
    gint64 max_idle_us;      /* in this run */
    gint64 solo_max_idle_us; /* in the latest run in which it ran alone; 0 before its first run */
} ServiceRequest;

struct Dispatch {
    Proxy *proxy;
    Background *background;
    ProxyListener *listener;      /* the shared one */
    GHashTable *known_successors; /* set of get_successor_key(), for statements attributed with certainty */
    GHashTable *expiry_counts;    /* hash_results() -> how often the wait after a response has expired */
    ServiceRequest requests[MAX_ACTORS];
    bool has_queued_request; /* in any run */
    bool has_been_stuck;
    bool has_nested_connections;
    bool is_stuck;
    bool delays_background; /* false once a request of this run has had to wait for background work */
    Trace *trace;
    int active_actor; /* whose request the service is executing, or NO_ACTOR */
    int last_active_actor;
    gint64 activation_time;
    gint64 last_running_time; /* when the service or the active actor's process was last seen running */
    IdleDetector idle_detector;
};

/* The state of all connections. */
typedef struct {
    ActorSet waiting_actors; /* with a statement that is pending or executing */
    ActorSet actors_in_transaction;
    ClientConnection
        *undelivered; /* with responses to deliver: the active actor's, else the lowest actor's */
    bool has_internal_work;
    bool has_delayed_statement;
    bool has_held_connection; /* in a transaction, or with a session lock */
} ClientSummary;

Dispatch *dispatch_new(Proxy *proxy, Background *background)
{
    Dispatch *dispatch = g_new(Dispatch, 1);

    *dispatch = (Dispatch){.proxy = proxy,
                           .background = background,
                           .listener = proxy_get_listener(proxy, SHARED_LISTENER),
                           .known_successors = g_hash_table_new(nullptr, nullptr),
                           .expiry_counts = g_hash_table_new(nullptr, nullptr)};
    return dispatch;
}

void dispatch_free(Dispatch *dispatch)
{
    g_hash_table_unref(dispatch->known_successors);
    g_hash_table_unref(dispatch->expiry_counts);
    g_free(dispatch);
}

void dispatch_begin_run(Dispatch *dispatch, Trace *trace)
{
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        ServiceRequest *request = &dispatch->requests[actor];

        *request = (ServiceRequest){.history_hash = actor,
                                    .solo_max_idle_us = request->solo_max_idle_us,
                                    .after_response_identity = request->after_response_identity};
    }
    dispatch->trace = trace;
    dispatch->is_stuck = false;
    dispatch->delays_background = true;
    dispatch->active_actor = dispatch->last_active_actor = NO_ACTOR;
}

void dispatch_end_run(Dispatch *dispatch)
{
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        ServiceRequest *request = &dispatch->requests[actor];

        if (request->process && dispatch_is_request_blocked(dispatch, actor))
            dispatch->trace->outside_waits[actor] = OUTSIDE_WAIT_POOL;
        if (request->process && (!request->ran_concurrently || !request->solo_max_idle_us))
            request->solo_max_idle_us = MAX(request->max_idle_us, 1);
        request->process = nullptr;
    }
}

static void activate_request(Dispatch *dispatch, int actor)
{
    dispatch->active_actor = dispatch->last_active_actor = actor;
    dispatch->requests[actor].is_queued = dispatch->is_stuck = false;
    dispatch->activation_time = dispatch->listener->last_activity_time = g_get_monotonic_time();
}

void dispatch_begin_request(Dispatch *dispatch, int actor, const Process *process)
{
    g_assert(actor >= 0 && actor < MAX_ACTORS);
    for (ServiceRequest *other = dispatch->requests; other < dispatch->requests + MAX_ACTORS; other++) {
        if (other->process && !other->process->has_exited)
            other->ran_concurrently = dispatch->requests[actor].ran_concurrently = true;
    }
    dispatch->requests[actor].process = process;
    dispatch->requests[actor].start_time = g_get_monotonic_time();
    activate_request(dispatch, actor);
}

static bool is_delivered_before(const Dispatch *dispatch, int actor, int other_actor)
{
    return actor == dispatch->active_actor || (other_actor != dispatch->active_actor && actor < other_actor);
}

static bool is_connection_held(ClientConnection *client)
{
    return client_is_in_transaction(client) ||
           (client_has_backend(client) && client_get_connection_state(client)->session_lock_count > 0);
}

/* Returns true if the connection's pending statement is the service's own, and must wait for the end of the
 * run.
 */
static bool is_delayed(const Dispatch *dispatch, ClientConnection *client)
{
    return dispatch->delays_background && client_get_actor(client) == NO_ACTOR &&
           client_get_state(client) == CLIENT_REQUEST_PENDING && !client_is_disconnect_pending(client) &&
           background_contains(dispatch->background, client_get_portal(client)->prepared->identity);
}

static ClientSummary summarize_clients(const Dispatch *dispatch)
{
    const GPtrArray *clients = proxy_get_clients(dispatch->proxy);
    ClientSummary summary = {};

    for (guint i = 0; i < clients->len; i++) {
        ClientConnection *client = clients->pdata[i];
        ClientState state = client_get_state(client);
        int actor = client_get_actor(client);
        ActorSet actor_bit = actor == NO_ACTOR ? 0 : ACTOR_BIT(actor);

        summary.has_internal_work |= state == CLIENT_INTERNAL_ACTIVE;
        summary.has_delayed_statement |= is_delayed(dispatch, client);
        summary.has_held_connection |=
            client_get_listener_index(client) == SHARED_LISTENER && is_connection_held(client);
        if (state == CLIENT_REQUEST_PENDING || state == CLIENT_STEP_ACTIVE)
            summary.waiting_actors |= actor_bit;
        if (client_is_in_transaction(client))
            summary.actors_in_transaction |= actor_bit;
        if (client_has_deliverable_responses(client) &&
            (!summary.undelivered ||
             is_delivered_before(dispatch, actor, client_get_actor(summary.undelivered))))
            summary.undelivered = client;
    }
    return summary;
}

/* Returns a key that stands for "the statement in `portal` follows the history of `request`". */
static gpointer get_successor_key(const ServiceRequest *request, const Portal *portal, bool include_values)
{
    guint64 hash = hash_mix(request->history_hash, portal->prepared->identity);

    return HASH_KEY(include_values ? hash_text(hash, portal->sql) : hash);
}

/* Returns the active or queued actor whose earlier runs best match the statement in `portal`. A tie goes to
 * the actor that was queued first, since pools serve their waiters in that order. */
static int guess_actor(const Dispatch *dispatch, const Portal *portal)
{
    ActorSet waiting_actors = summarize_clients(dispatch).waiting_actors;
    int best_actor = MAX(0, dispatch->last_active_actor);
    int best_score = -1;
    gint64 best_queued_time = 0;

    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        const ServiceRequest *request = &dispatch->requests[actor];
        gint64 queued_time = request->is_queued ? request->queued_time : G_MAXINT64;

        if (!request->is_queued && actor != dispatch->active_actor)
            continue;

        int score =
            2 * g_hash_table_contains(dispatch->known_successors, get_successor_key(request, portal, false)) +
            2 * g_hash_table_contains(dispatch->known_successors, get_successor_key(request, portal, true)) +
            !(waiting_actors & ACTOR_BIT(actor));

        if (score > best_score || (score == best_score && queued_time < best_queued_time)) {
            best_actor = actor;
            best_score = score;
            best_queued_time = queued_time;
        }
    }
    return best_actor;
}

/* A connection stays attributed to its actor until it is idle outside a transaction. */
static void release_if_idle(ClientConnection *client)
{
    if (client_is_between_transactions(client))
        client_set_actor(client, NO_ACTOR);
}

/* Returns true if the request of `client` still has another connection. Outside a transaction that shows only
 * when the pool grows although the request runs alone. */
static bool is_nested_connection(const Dispatch *dispatch, const ServiceRequest *request,
                                 ClientConnection *client)
{
    const GPtrArray *clients = proxy_get_clients(dispatch->proxy);
    bool has_pool_grown = !request->ran_concurrently && client_get_connect_time(client) > request->start_time;

    for (guint i = 0; i < clients->len; i++) {
        ClientConnection *other = clients->pdata[i];

        if (other == client || !client_is_session_open(other) || !client_has_backend(other) ||
            client_get_listener_index(other) != SHARED_LISTENER)
            continue;
        if (client_get_connection_state(other)->pid == request->last_pid &&
            (has_pool_grown || (!request->ran_concurrently && is_connection_held(other))))
            return true;
        if (client_get_actor(other) == client_get_actor(client) && client_is_in_transaction(other))
            return true;
    }
    return false;
}

static bool continues_after_response(const Dispatch *dispatch, const ServiceRequest *request)
{
    return request->after_response_identity &&
           !background_contains(dispatch->background, request->after_response_identity);
}

static void record_statement(Dispatch *dispatch, ClientConnection *client, const Request *statement)
{
    ServiceRequest *request = &dispatch->requests[client_get_actor(client)];
    const Portal *portal = client_get_portal(client);
    guint64 identity = client_get_statement_identity(client);

    request->is_queued = dispatch->is_stuck = false;
    request->is_after_response |= !statement->bypasses_scheduler &&
                                  statement->connection->block == BLOCK_NONE && request->process &&
                                  request->process->has_exited;
    if (identity)
        background_add_step(dispatch->background, identity, request->is_after_response);
    if (!statement->is_auxiliary) {
        dispatch->has_nested_connections |= is_nested_connection(dispatch, request, client);
        request->last_pid = statement->connection->pid;
    }
    if (!(dispatch->trace->coverage_gaps & GAP_INFERRED_REQUEST)) {
        if (identity && request->is_after_response && !continues_after_response(dispatch, request))
            request->after_response_identity = identity;
        g_hash_table_add(dispatch->known_successors, get_successor_key(request, portal, false));
        g_hash_table_add(dispatch->known_successors, get_successor_key(request, portal, true));
    }
    if (!statement->is_auxiliary)
        request->history_hash = hash_mix(request->history_hash, statement->identity);
}

/* Attributes the connection's pending statement, or serves it at once if it belongs to no request. Returns
 * true if it did either. */
static bool attribute_statement(Dispatch *dispatch, ClientConnection *client)
{
    Request statement;

    if (client_has_deliverable_responses(client) && client_get_actor(client) == NO_ACTOR) {
        client_deliver_responses(client);
        dispatch->listener->last_activity_time = g_get_monotonic_time();
        return true;
    }
    release_if_idle(client);
    if (client_get_state(client) != CLIENT_REQUEST_PENDING || client_is_request_attributed(client) ||
        is_delayed(dispatch, client))
        return false;
    client_get_request(client, &statement);

    int actor = client_get_actor(client);

    if (actor == NO_ACTOR)
        actor = statement.bypasses_scheduler ? dispatch->active_actor
                                             : guess_actor(dispatch, client_get_portal(client));
    if (actor == NO_ACTOR) {
        client_send_unscheduled(client);
    } else {
        client_attribute_request(client, actor);
        record_statement(dispatch, client, &statement);
    }
    return true;
}

/* Returns a hash of the active request's results, and of the timeout for its late work (statements that it
 * causes after its response). The values in the rows may differ in every run, so they count only if the
 * service is known to have late work. */
static guint64 hash_results(const Dispatch *dispatch)
{
    gint64 timeout_us = background_get_late_work_timeout(dispatch->background);
    guint64 hash = hash_mix(dispatch->requests[dispatch->active_actor].history_hash, timeout_us);

    for (guint i = 0; i < dispatch->trace->steps->len; i++) {
        const Step *step = dispatch->trace->steps->pdata[i];

        if (step->actor == dispatch->active_actor && !step->is_auxiliary)
            hash = hash_text(hash_mix(hash_text(hash, step->tag), timeout_us > 0 ? step->rows_hash : 0),
                             step->failure.sqlstate);
    }
    return hash;
}

static int get_expiry_count(const Dispatch *dispatch)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(dispatch->expiry_counts, HASH_KEY(hash_results(dispatch))));
}

static bool is_known_to_end(const Dispatch *dispatch)
{
    return get_expiry_count(dispatch) >= MIN_EXPIRY_COUNT;
}

static gint64 get_idle_deadline(const Dispatch *dispatch, const ClientSummary *summary)
{
    const ServiceRequest *request = &dispatch->requests[dispatch->active_actor];
    bool is_in_transaction = summary->actors_in_transaction & ACTOR_BIT(dispatch->active_actor);
    gint64 timeout_us = is_in_transaction && !dispatch->has_been_stuck ? IN_TRANSACTION_TIMEOUT_US
                        : request->process->has_exited                 ? AFTER_RESPONSE_TIMEOUT_US
                        : dispatch->has_queued_request                 ? IDLE_TIMEOUT_US
                                                                       : INITIAL_IDLE_TIMEOUT_US;

    if (request->process->has_exited && !is_known_to_end(dispatch))
        timeout_us = MAX(timeout_us, background_get_late_work_timeout(dispatch->background));
    return MAX(dispatch->listener->last_activity_time, dispatch->last_running_time) + timeout_us +
           2 * request->solo_max_idle_us;
}

/* Returns true if the active request has been idle for so long that it counts as finished or queued. */
static bool check_idle_timeout(Dispatch *dispatch, const Process *service, const ClientSummary *summary,
                               gint64 *next_poll_time)
{
    ServiceRequest *request = &dispatch->requests[dispatch->active_actor];
    gint64 now = g_get_monotonic_time();

    /* There is no other request that it could be queued behind. */
    if (!request->process->has_exited && !summary->waiting_actors && !summary->undelivered)
        return false;
    if (now >= get_idle_deadline(dispatch, summary) &&
        !(process_is_asleep(service) && process_is_asleep(request->process)))
        dispatch->last_running_time = now;
    *next_poll_time = get_idle_deadline(dispatch, summary);
    if (now < *next_poll_time)
        return false;
    /* It may be queued behind a delayed statement, which would make the run depend on timing. */
    if (summary->has_delayed_statement && !request->process->has_exited) {
        dispatch->delays_background = false;
        *next_poll_time = 0;
        return false;
    }
    request->is_queued = !request->process->has_exited;
    request->queued_time = now;
    if (request->is_queued) {
        dispatch->has_queued_request = true;
        dispatch->trace->coverage_gaps |= GAP_INFERRED_REQUEST;
    } else {
        g_hash_table_insert(dispatch->expiry_counts, HASH_KEY(hash_results(dispatch)),
                            GINT_TO_POINTER(get_expiry_count(dispatch) + 1));
    }
    return true;
}

/* Returns true once the service and the unfinished requests have been idle for `timeout_us`. */
static bool check_all_idle(Dispatch *dispatch, const Process *service, gint64 timeout_us,
                           gint64 *next_poll_time)
{
    gint64 now = g_get_monotonic_time();
    gint64 solo_max_idle_us = 0;

    for (int actor = 0; actor < MAX_ACTORS; actor++)
        solo_max_idle_us = MAX(solo_max_idle_us, dispatch->requests[actor].solo_max_idle_us);

    gint64 deadline = MAX(dispatch->listener->last_activity_time, dispatch->last_running_time) + timeout_us +
                      2 * solo_max_idle_us;

    if (now >= deadline && process_is_asleep(service))
        return true;
    if (now >= deadline)
        dispatch->last_running_time = now;
    *next_poll_time = MIN(*next_poll_time, MAX(deadline, now + IDLE_TIMEOUT_US));
    return false;
}

static bool is_inside_service(const Dispatch *dispatch, int actor)
{
    const ServiceRequest *request = &dispatch->requests[actor];

    return request->process && !request->process->has_exited &&
           (request->is_queued || actor == dispatch->active_actor);
}

/* Handles requests that are unfinished although no statement is outstanding. Returns true if any state
 * changed. */
static bool check_stuck_requests(Dispatch *dispatch, const Process *service, const ClientSummary *summary,
                                 gint64 *next_poll_time)
{
    int unfinished_count = 0;
    gint64 timeout_us = STUCK_TIMEOUT_US;

    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        unfinished_count += is_inside_service(dispatch, actor);
        if (is_inside_service(dispatch, actor) && !dispatch->requests[actor].solo_max_idle_us)
            timeout_us = INITIAL_STUCK_TIMEOUT_US;
    }
    if (unfinished_count == 0 || summary->waiting_actors || summary->undelivered || dispatch->is_stuck)
        return false;
    /* The delayed statement may occupy the connection that they need. */
    if (summary->has_delayed_statement) {
        dispatch->delays_background =
            !check_all_idle(dispatch, service, INITIAL_IDLE_TIMEOUT_US, next_poll_time);
        return !dispatch->delays_background;
    }
    /* A single request with no connection in use is not waiting for the pool, so it runs until --timeout. */
    if ((unfinished_count == 1 && !summary->has_held_connection) ||
        !check_all_idle(dispatch, service, dispatch->has_been_stuck ? REPEATED_STUCK_TIMEOUT_US : timeout_us,
                        next_poll_time))
        return false;
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        dispatch->requests[actor].is_queued = is_inside_service(dispatch, actor);
    dispatch->active_actor = NO_ACTOR;
    dispatch->is_stuck = dispatch->has_been_stuck = dispatch->has_queued_request = true;
    return true;
}

/* Returns true once the service is detected idle. */
static bool check_service_idle(Dispatch *dispatch, const Process *service, gint64 *next_poll_time)
{
    ServiceRequest *request = &dispatch->requests[dispatch->active_actor];

    idle_detector_poll(&dispatch->idle_detector, dispatch->listener, service);
    if (!idle_detector_is_idle(&dispatch->idle_detector, dispatch->listener)) {
        *next_poll_time = idle_detector_get_next_poll_time(&dispatch->idle_detector, dispatch->listener);
        return false;
    }
    if (!request->is_after_response)
        request->max_idle_us = MAX(request->max_idle_us, g_get_monotonic_time() - dispatch->activation_time);
    return true;
}

/* Returns true if the active request has sent its next statement, or is known to have finished. */
static bool has_active_request_yielded(const Dispatch *dispatch, const ClientSummary *summary)
{
    const ServiceRequest *request = &dispatch->requests[dispatch->active_actor];
    ActorSet actor_bit = ACTOR_BIT(dispatch->active_actor);

    return summary->waiting_actors & actor_bit || !request->process ||
           (request->process->has_exited && !(summary->actors_in_transaction & actor_bit) &&
            !continues_after_response(dispatch, request) && is_known_to_end(dispatch));
}

bool dispatch_advance(Dispatch *dispatch, const Process *service, bool has_progressed, gint64 *next_poll_time)
{
    const GPtrArray *clients = proxy_get_clients(dispatch->proxy);
    bool has_changed = false;

    for (guint i = 0; i < clients->len; i++) {
        if (client_get_listener_index(clients->pdata[i]) == SHARED_LISTENER)
            has_changed |= attribute_statement(dispatch, clients->pdata[i]);
    }

    ClientSummary summary = summarize_clients(dispatch);

    if (summary.undelivered && (dispatch->active_actor == NO_ACTOR ||
                                dispatch->active_actor == client_get_actor(summary.undelivered))) {
        client_deliver_responses(summary.undelivered);
        activate_request(dispatch, client_get_actor(summary.undelivered));
        release_if_idle(summary.undelivered);
        return true;
    }
    if (has_changed || summary.has_internal_work)
        return has_changed;
    if (check_stuck_requests(dispatch, service, &summary, next_poll_time))
        return true;
    if (dispatch->active_actor == NO_ACTOR)
        return false;
    if (has_progressed) {
        *next_poll_time = 0;
        return false;
    }

    bool is_inactive = has_active_request_yielded(dispatch, &summary)
                           ? check_service_idle(dispatch, service, next_poll_time)
                           : check_idle_timeout(dispatch, service, &summary, next_poll_time);

    if (is_inactive)
        dispatch->active_actor = NO_ACTOR;
    return is_inactive;
}

bool dispatch_is_request_active(const Dispatch *dispatch, int actor)
{
    return dispatch->active_actor == actor;
}

bool dispatch_is_request_blocked(const Dispatch *dispatch, int actor)
{
    const ServiceRequest *request = &dispatch->requests[actor];

    return request->is_queued && !request->process->has_exited &&
           (dispatch->is_stuck || summarize_clients(dispatch).waiting_actors);
}

void dispatch_deactivate(Dispatch *dispatch, int actor)
{
    dispatch->requests[actor].is_queued = false;
    if (dispatch->active_actor == actor)
        dispatch->active_actor = NO_ACTOR;
}

bool dispatch_has_nested_connections(const Dispatch *dispatch)
{
    return dispatch->has_nested_connections;
}

/* A statement outside a transaction may be sent over a connection that was just acquired, and may be the last
 * before a release. */
unsigned dispatch_get_pool_use(const Dispatch *dispatch, int actor)
{
    const GPtrArray *clients = proxy_get_clients(dispatch->proxy);
    unsigned use = 0;

    if (!dispatch->has_nested_connections)
        return 0;
    for (guint i = 0; i < clients->len; i++) {
        ClientConnection *client = clients->pdata[i];

        if (client_get_actor(client) == actor && client_get_state(client) == CLIENT_REQUEST_PENDING &&
            !client_is_in_transaction(client))
            use |= POOL_ACQUIRE;
    }
    for (guint i = dispatch->trace->steps->len; i-- > 0;) {
        const Step *step = dispatch->trace->steps->pdata[i];

        if (step->actor == actor)
            return use | (step->kind != STEP_START && step->block_after == BLOCK_NONE ? POOL_RELEASE : 0);
    }
    return use;
}

#include "engine/proxy/actor_clients.h"

/* Returns a rank, lowest first, that orders an actor's simultaneous requests independently of timing. */
static int get_request_rank(const ClientConnection *last_client, ClientConnection *client)
{
    Request request;

    client_get_request(client, &request);
    if (request.bypasses_scheduler)
        return 0;
    if (client_is_disconnect_pending(client))
        return 1;
    return client == last_client && request.connection->block != BLOCK_NONE ? 2 : 3;
}

static bool is_scheduled_before(const ClientConnection *last_client, ClientConnection *client,
                                ClientConnection *other)
{
    int rank_difference = get_request_rank(last_client, other) - get_request_rank(last_client, client);
    const Portal *portal = client_get_portal(client);
    const Portal *other_portal = client_get_portal(other);

    if (rank_difference != 0 || !portal || !other_portal)
        return rank_difference > 0;
    if (portal->prepared->identity != other_portal->prepared->identity)
        return portal->prepared->identity < other_portal->prepared->identity;
    return strcmp(portal->sql, other_portal->sql) < 0;
}

ActorClients actor_clients_summarize(const Proxy *proxy, int actor, const ClientConnection *last_client)
{
    const GPtrArray *clients = proxy_get_clients(proxy);
    ActorClients summary = {};

    for (guint i = 0; i < clients->len; i++) {
        ClientConnection *client = clients->pdata[i];
        ClientState state = client_get_state(client);

        if (client_get_actor(client) != actor || state == CLIENT_CLOSED)
            continue;
        summary.session_count += client_get_listener_index(client) == actor && client_is_session_open(client);
        summary.has_internal_work |=
            state == CLIENT_INTERNAL_ACTIVE || client_has_deliverable_responses(client);
        summary.has_step |= client_has_step(client);
        summary.has_active_step |= state == CLIENT_STEP_ACTIVE;
        if (state == CLIENT_REQUEST_PENDING &&
            (!summary.next_client || is_scheduled_before(last_client, client, summary.next_client)))
            summary.next_client = client;
    }
    return summary;
}

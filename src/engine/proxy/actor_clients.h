/* Summarizes the connections of one actor, and chooses among their pending requests. */
#pragma once

#include "engine/proxy/proxy.h"

typedef struct {
    ClientConnection *next_client; /* the connection whose pending request is scheduled first */
    int session_count;             /* sessions on the actor's own listener */
    bool has_internal_work;
    bool has_active_step;
    bool has_step; /* active, or completed and not yet processed */
} ActorClients;

/* `last_client` is the connection of the actor's latest step, or nullptr. */
ActorClients actor_clients_summarize(const Proxy *proxy, int actor, const ClientConnection *last_client);

/* The members of ClientConnection, for the files that implement it: client_*.c and login.c. */
#pragma once

#include "engine/proxy/client_connection.h"
#include "engine/proxy/server_parameters.h"
#include "engine/proxy/simple_query.h"

/* How the client's next message is handled. README.md lists the transitions. */
typedef enum : uint8_t {
    PROTOCOL_STARTUP,       /* a startup packet is expected */
    PROTOCOL_PASSWORD,      /* a PasswordMessage is expected */
    PROTOCOL_COMMANDS,      /* any command is accepted */
    PROTOCOL_READY_PENDING, /* after Query, FunctionCall or Sync: nothing is read until ReadyForQuery */
    PROTOCOL_SKIP_TO_SYNC,  /* after an error in the extended protocol: messages are discarded */
    PROTOCOL_COPY_SIMPLE,   /* COPY FROM STDIN, started by a Query */
    PROTOCOL_COPY_EXTENDED, /* COPY FROM STDIN, started by an Execute */
    PROTOCOL_CLOSING,       /* nothing more is read; the transaction and locks are yet to be released */
    PROTOCOL_CLOSED,
} ProtocolState;

typedef enum : uint8_t {
    REQUEST_NONE,
    REQUEST_PREPARE,
    REQUEST_EXECUTE,
    REQUEST_QUERY, /* one statement of a simple Query */
    REQUEST_FUNCTION_CALL,
    REQUEST_COMMIT,     /* of a transaction that the client did not open with BEGIN */
    REQUEST_DISCONNECT, /* with a transaction or a session lock to release */
} RequestKind;

/* How far a fault has dropped the connection. */
typedef enum : uint8_t {
    DROP_NONE,
    DROP_RELEASING, /* the client receives nothing more; the transaction and locks are yet to be released */
    DROP_DELIVERED, /* the end of the connection is the response, and is delivered like any other */
} DropState;

struct ClientConnection {
    ServerPool *pool;
    PooledConnection *backend; /* nullptr before the login, and once closed */
    Channel channel;           /* to the client */
    ProtocolState protocol_state;
    DropState drop_state;
    ConnectionState connection;
    int listener_index;
    int actor;
    gint64 connect_time;
    GBytes *startup_parameters;
    guint32 cancel_key;
    GError *fatal_error;           /* why the whole check must stop */
    TrafficRecorder *recorder;     /* the listener's, or nullptr */
    bool is_next_message_recorded; /* it was read once already, and deferred behind earlier messages */

    /* What the client has sent */
    GHashTable *statements;      /* name -> PreparedStatement */
    GHashTable *portals;         /* name -> Portal */
    GByteArray *staged_messages; /* Parse, Bind, Describe and Close messages to send with the next step */
    GQueue staged_responses;     /* a PendingResponse for each of them */
    GByteArray *request_message; /* the pending Execute or FunctionCall */
    const CallStack *stack;      /* from the latest hook message, or nullptr */
    SimpleQuery *query;          /* the simple Query in progress, or nullptr */

    /* The latest request */
    RequestKind request_kind; /* REQUEST_NONE once it is sent */
    Portal *portal;
    Request request; /* cache of client_get_request(); its `connection` is nullptr while the cache is empty */
    bool is_request_attributed;
    gint64 request_time;
    Step *step; /* until the runner has processed its result */

    /* The server's side */
    GQueue pending_responses;
    ServerParameters *parameters;
    TransactionBlock block;
    bool is_in_proxy_block; /* the proxy's BEGIN emulates the implicit transaction of a simple Query */
    bool is_sync_pending;   /* the backend has had extended protocol messages since its last Sync */

    /* Responses to the client */
    GByteArray *responses;
    bool has_deliverable_responses;
    const char *substitute_tag; /* command tag for a statement that was replaced instead of executed */
    guint tag_offset;           /* in `responses`, of the CommandComplete that a failed commit retracts */
    guint tag_size;             /* 0 if there is none */
    gint64 idle_start_time;     /* when the latest step ended, or responses were last delivered */
};

static inline bool client_is_copying(const ClientConnection *client)
{
    return client->protocol_state == PROTOCOL_COPY_SIMPLE || client->protocol_state == PROTOCOL_COPY_EXTENDED;
}

/* Leaves COPY mode for the state in which it was entered. Does nothing in any other state. */
static inline void client_end_copy(ClientConnection *client)
{
    if (client->protocol_state == PROTOCOL_COPY_SIMPLE)
        client->protocol_state = PROTOCOL_READY_PENDING;
    else if (client->protocol_state == PROTOCOL_COPY_EXTENDED)
        client->protocol_state = PROTOCOL_COMMANDS;
}

/* Discards the undelivered responses and reads nothing more, as when the network fails. */
void client_drop_connection(ClientConnection *client);

/* Buffers a FATAL error for the client, and reads nothing more from it. */
void client_close_with_error(ClientConnection *client, const char *sqlstate, const char *message);

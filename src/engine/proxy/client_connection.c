/* The client's side of a connection: turns its messages into requests. */
#include "engine/proxy/client_connection.h"

#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "engine/proxy/client_responses.h"
#include "engine/proxy/hooks.h"
#include "engine/proxy/program_patch.h"
#include "scenario/guard.h"

constexpr int MAX_SQL_COLUMNS = 80;

static const Message terminate_message = {.type = 'X'};

ClientConnection *client_new(ServerPool *pool, int socket, int listener_index, TrafficRecorder *recorder)
{
    ClientConnection *client = g_new(ClientConnection, 1);

    *client = (ClientConnection){
        .pool = pool,
        .protocol_state = PROTOCOL_STARTUP,
        .listener_index = listener_index,
        .actor = NO_ACTOR,
        .connect_time = g_get_monotonic_time(),
        .recorder = recorder,
        .statements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)prepared_unref),
        .portals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)portal_unref),
        .staged_messages = g_byte_array_new(),
        .request_message = g_byte_array_new(),
        .parameters = server_parameters_new(),
        .responses = g_byte_array_new()};
    channel_init(&client->channel, socket);
    return client;
}

static void close_connection(ClientConnection *client)
{
    if (client->protocol_state == PROTOCOL_CLOSED)
        return;
    client_deliver_responses(client);
    close(client->channel.socket);
    client->protocol_state = PROTOCOL_CLOSED;
    if (!client->backend)
        return;
    server_pool_release(client->pool, g_steal_pointer(&client->backend),
                        client->pending_responses.length > 0                     ? BACKEND_BUSY
                        : client->block != BLOCK_NONE || client->is_sync_pending ? BACKEND_IDLE_IN_TRANSACTION
                                                                                 : BACKEND_IDLE);
}

void client_free(ClientConnection *client)
{
    close_connection(client);
    channel_clear(&client->channel);
    connection_state_clear(&client->connection);
    pending_responses_clear(&client->staged_responses);
    pending_responses_clear(&client->pending_responses);
    g_clear_pointer(&client->startup_parameters, g_bytes_unref);
    g_clear_pointer(&client->portal, portal_unref);
    g_clear_pointer(&client->query, simple_query_free);
    g_clear_error(&client->fatal_error);
    g_hash_table_unref(client->statements);
    g_hash_table_unref(client->portals);
    g_byte_array_unref(client->staged_messages);
    g_byte_array_unref(client->request_message);
    g_byte_array_unref(client->responses);
    server_parameters_free(client->parameters);
    g_free(client);
}

ClientState client_get_state(const ClientConnection *client)
{
    if (!client->backend)
        return client->protocol_state == PROTOCOL_CLOSED ? CLIENT_CLOSED : CLIENT_LOGIN;
    if (client->step)
        return client->step->is_completed ? CLIENT_INTERNAL_ACTIVE : CLIENT_STEP_ACTIVE;
    if (client->pending_responses.length > 0)
        return CLIENT_INTERNAL_ACTIVE;
    return client->request_kind == REQUEST_NONE ? CLIENT_IDLE : CLIENT_REQUEST_PENDING;
}

int client_get_listener_index(const ClientConnection *client)
{
    return client->listener_index;
}

ConnectionState *client_get_connection_state(ClientConnection *client)
{
    return &client->connection;
}

const Portal *client_get_portal(const ClientConnection *client)
{
    return client->portal;
}

gint64 client_get_idle_time_us(const ClientConnection *client)
{
    return client->request_time - client->idle_start_time;
}

gint64 client_get_connect_time(const ClientConnection *client)
{
    return client->connect_time;
}

int client_get_actor(const ClientConnection *client)
{
    return client->actor;
}

void client_set_actor(ClientConnection *client, int actor)
{
    g_assert(actor >= NO_ACTOR && actor < MAX_ACTORS);
    client->actor = actor;
}

void client_attribute_request(ClientConnection *client, int actor)
{
    client_set_actor(client, actor);
    client->is_request_attributed = true;
}

bool client_is_request_attributed(const ClientConnection *client)
{
    return client->is_request_attributed;
}

bool client_has_backend(const ClientConnection *client)
{
    return client->backend != nullptr;
}

bool client_has_step(const ClientConnection *client)
{
    return client->step != nullptr;
}

bool client_is_session_open(const ClientConnection *client)
{
    return client->protocol_state != PROTOCOL_STARTUP && client->protocol_state != PROTOCOL_CLOSING &&
           client->protocol_state != PROTOCOL_CLOSED;
}

bool client_is_disconnect_pending(const ClientConnection *client)
{
    return client->request_kind == REQUEST_DISCONNECT;
}

bool client_is_in_transaction(const ClientConnection *client)
{
    return client->backend && client->block != BLOCK_NONE;
}

bool client_is_between_transactions(const ClientConnection *client)
{
    return client_get_state(client) == CLIENT_IDLE && client->block == BLOCK_NONE &&
           !client->has_deliverable_responses && client->protocol_state != PROTOCOL_SKIP_TO_SYNC;
}

bool client_has_deliverable_responses(const ClientConnection *client)
{
    return client->has_deliverable_responses;
}

void client_deliver_responses(ClientConnection *client)
{
    g_byte_array_append(client->channel.out, client->responses->data, client->responses->len);
    g_byte_array_set_size(client->responses, 0);
    client->has_deliverable_responses = false;
    client->tag_size = 0;
    client->idle_start_time = g_get_monotonic_time();
    channel_write(&client->channel);
}

void client_list_channels(ClientConnection *client, GPtrArray *channels)
{
    if (client->protocol_state != PROTOCOL_CLOSED)
        g_ptr_array_add(channels, &client->channel);
    if (client->backend)
        g_ptr_array_add(channels, &client->backend->channel);
}

bool client_check_fatal_error(ClientConnection *client, GError **error)
{
    if (!client->fatal_error)
        return true;
    g_propagate_error(error, g_steal_pointer(&client->fatal_error));
    return false;
}

void client_close_with_error(ClientConnection *client, const char *sqlstate, const char *message)
{
    if (client->recorder)
        recorder_invalidate(client->recorder);
    backend_build_fatal(client->responses, sqlstate, message);
    client->protocol_state = PROTOCOL_CLOSING;
}

void client_drop_connection(ClientConnection *client)
{
    g_byte_array_set_size(client->responses, 0);
    client->tag_size = 0;
    client->protocol_state = PROTOCOL_CLOSING;
    client->drop_state = DROP_RELEASING;
}

static void deliver_drop(ClientConnection *client)
{
    if (client->recorder)
        recorder_add_disconnect(client->recorder, client);
    client->drop_state = DROP_DELIVERED;
    client->has_deliverable_responses = true;
}

/* With `portal` nullptr, the portal of the previous request stays. */
static void begin_request(ClientConnection *client, RequestKind kind, Portal *portal)
{
    client->request_kind = kind;
    client->is_request_attributed = false;
    client->request.connection = nullptr;
    client->request_time = g_get_monotonic_time();
    if (portal) {
        portal_ref(portal);
        g_clear_pointer(&client->portal, portal_unref);
        client->portal = portal;
    }
}

/* Returns false, and sets the fatal error, if `sql` would change a user's server outside the database, or if
 * the temporary server cannot get the databases that a CREATE DATABASE in `sql` may copy. */
static bool check_statement_allowed(ClientConnection *client, const char *sql)
{
    Server *server = client->pool->options->server;

    if (server_is_temporary(server))
        return !strcasestr(sql, "database") || server_add_databases(server, &client->fatal_error);

    g_autofree char *lexable_sql = sql_make_lexable(sql, client->parameters);
    const char *cluster_change = guard_find_cluster_change(lexable_sql);

    if (!cluster_change)
        return true;

    g_autofree char *sql_excerpt = text_to_single_line(sql, MAX_SQL_COLUMNS);

    return error_set(&client->fatal_error, TANGLE_ERROR_INPUT, "omit -d to run it on a temporary server",
                     "a program sent \"%s\": %s would outlive the scratch database", sql_excerpt,
                     cluster_change);
}

/* Returns a new reference to the portal that `command` creates or names. A name that no message has defined
 * comes from a PREPARE or DECLARE statement, or else the server will reject it. */
static Portal *resolve_portal(ClientConnection *client, const Command *command)
{
    if (command->statement) {
        PreparedStatement *prepared = g_hash_table_lookup(client->statements, command->statement);

        if (prepared)
            return portal_new(prepared, command->portal ? command : nullptr, client->pool->sandbox);
    } else {
        Portal *portal = g_hash_table_lookup(client->portals, command->portal);

        if (portal)
            return portal_ref(portal);
    }

    g_autofree char *sql = command->statement ? g_strconcat("EXECUTE ", command->statement, nullptr)
                                              : g_strconcat("FETCH ALL FROM ", command->portal, nullptr);

    return portal_new_from_sql(sql);
}

static void stage_parse(ClientConnection *client, const Command *command)
{
    const Sandbox *sandbox = client->pool->sandbox;
    g_autofree char *sql = sandbox ? program_patch_rewrite(client, command->sql) : g_strdup(command->sql);
    g_autofree char *lexable_sql = sql_make_lexable(command->sql, client->parameters);
    PreparedStatement *prepared = prepared_new(lexable_sql);

    prepared_set_types(prepared, command->types);
    g_hash_table_insert(client->statements, g_strdup(command->statement), prepared);
    message_build(client->staged_messages, 'P', "sshb", command->statement, sql, command->types.count,
                  command->types.bytes, (gsize)command->types.count * command->types.element_size);
}

/* Holds a Parse, Bind, Describe or Close until the next step. */
static void stage_message(ClientConnection *client, const Message *message, const Command *command)
{
    if (message->type == 'P')
        stage_parse(client, command);
    else
        message_append(client->staged_messages, message);

    g_autoptr(Portal) portal = message->type == 'C' ? nullptr : resolve_portal(client, command);

    if (message->type == 'B')
        g_hash_table_insert(client->portals, g_strdup(command->portal), portal_ref(portal));
    if (message->type == 'C')
        g_hash_table_remove(command->portal ? client->portals : client->statements,
                            command->portal ? command->portal : command->statement);
    pending_responses_add(&client->staged_responses, message->type, "", portal);
}

static void flush_staged_messages(ClientConnection *client)
{
    Portal *portal = pending_responses_find_last_portal(&client->staged_responses);

    if (portal) {
        begin_request(client, REQUEST_PREPARE, portal);
    } else {
        /* There are only Close messages, which need no step. */
        client_send_staged_messages(client);
        message_build(client->backend->channel.out, 'H', "");
    }
}

static void begin_simple_query(ClientConnection *client, const char *sql)
{
    client->query = simple_query_new(sql, client->parameters);
    if (!client->pool->sandbox)
        simple_query_disable_splitting(client->query); /* nothing is scheduled during the setup */
    else if (simple_query_is_split(client->query))
        client_send_syntax_check(client, sql);
}

/* Returns false if `message` must be processed again, after the staged messages have been sent. */
static bool process_command(ClientConnection *client, const Message *message, const Command *command)
{
    if (strchr("SHQF", message->type) && client->staged_messages->len > 0) {
        flush_staged_messages(client);
        return false;
    }
    if (strchr("SQF", message->type))
        client->protocol_state = PROTOCOL_READY_PENDING;
    client->has_deliverable_responses |= message->type == 'H' && client->responses->len > 0;
    if (strchr("PBDC", message->type)) {
        stage_message(client, message, command);
    } else if (message->type == 'Q') {
        begin_simple_query(client, command->sql);
    } else if (message->type == 'E' || message->type == 'F') {
        g_autoptr(Portal) portal = message->type == 'E' ? resolve_portal(client, command)
                                                        : portal_new_from_sql("EXECUTE \"a function call\"");

        message_append(g_byte_array_set_size(client->request_message, 0), message);
        begin_request(client, message->type == 'E' ? REQUEST_EXECUTE : REQUEST_FUNCTION_CALL, portal);
    }
    return true;
}

/* During COPY FROM STDIN the server ignores Sync and Flush, and fails on any other message that is not part
 * of the copy. Returns false for such a message, which must be processed again after the failure. */
static bool process_copy_message(ClientConnection *client, const Message *message)
{
    GByteArray *out = client->backend->channel.out;
    Step *step = client->step;

    if (message->type == 'd' && step && step->rows_text) {
        step->copy_data = step->copy_data ? step->copy_data : g_string_new(nullptr);
        g_string_append_len(step->copy_data, (const char *)message->body, (gssize)message->length);
    }
    if (strchr("dcf", message->type))
        message_append(out, message);
    else if (!strchr("SH", message->type))
        message_build(out, 'f', "s", "the client sent another message before CopyDone");
    if (!strchr("dSH", message->type)) {
        message_build(out, 'H', "");
        client_end_copy(client);
    }
    return strchr("dcfSH", message->type);
}

/* A hook message is valid in every protocol state, and never reaches the server. */
static void process_hook_message(ClientConnection *client, const Message *message)
{
    Reader reader = reader_from_message(message);

    if (strcmp(reader_read_string(&reader), "stack") == 0)
        client->stack = call_stack_intern((const char *)reader.cursor, reader.remaining);
}

static void process_message(ClientConnection *client, const Message *message, const Command *command)
{
    bool is_consumed = true;

    if (client->protocol_state == PROTOCOL_SKIP_TO_SYNC && message->type == 'S')
        client->protocol_state = PROTOCOL_COMMANDS;
    if (message->type == HOOK_MESSAGE_TYPE)
        process_hook_message(client, message);
    else if (client_is_copying(client))
        is_consumed = process_copy_message(client, message);
    else if (client->protocol_state == PROTOCOL_COMMANDS)
        is_consumed = process_command(client, message, command);
    /* A message is recorded when it is first read, because playback must supply it at that point. */
    if (client->recorder && !client->is_next_message_recorded)
        recorder_add_client_message(client->recorder, client, message);
    client->is_next_message_recorded = !is_consumed;
    if (is_consumed)
        channel_consume(&client->channel, message);
}

/* Processes the client's next message, or its disconnect. Returns false if neither has arrived. */
static bool read_next_message(ClientConnection *client)
{
    Message message;
    Command command = {};
    bool was_copying = client_is_copying(client);

    if (client->recorder && !channel_has_input(&client->channel))
        recorder_load_message(client->recorder, client, client->channel.in);

    Framing framing = channel_peek(&client->channel, true, WIRE_MAX_MESSAGE, &message);

    if (framing == FRAME_PARTIAL && !client->channel.has_ended)
        return false;
    if (framing == FRAME_MALFORMED || (framing == FRAME_COMPLETE && message.type != HOOK_MESSAGE_TYPE &&
                                       !frontend_read_command(&message, &command))) {
        client_close_with_error(client, "08P01", "pgtangle: invalid message from the client");
    } else if (command.sql && !check_statement_allowed(client, command.sql)) {
        client_close_with_error(client, "42501",
                                "pgtangle: the statement would outlive the scratch database");
    } else if (framing == FRAME_COMPLETE && message.type != 'X') {
        process_message(client, &message, &command);
        return true;
    }
    client->protocol_state = PROTOCOL_CLOSING;
    if (was_copying)
        process_copy_message(client, &terminate_message);
    if (client->recorder)
        recorder_add_client_message(client->recorder, client, &terminate_message);
    return true;
}

static void request_next_statement(ClientConnection *client)
{
    g_autofree char *sql = simple_query_advance(client->query);
    g_autoptr(Portal) portal = portal_new_from_sql(sql);

    begin_request(client, REQUEST_QUERY, portal);
}

/* Takes the next action of PROTOCOL_READY_PENDING. The last one is the ReadyForQuery. */
static void advance_to_ready(ClientConnection *client)
{
    if (client->query && simple_query_has_next(client->query)) {
        request_next_statement(client);
    } else if (client->block == BLOCK_IMPLICIT) {
        begin_request(client, REQUEST_COMMIT, nullptr);
    } else if (client->is_sync_pending) {
        client_send_sync(client);
    } else {
        client_buffer_ready_for_query(client);
        g_clear_pointer(&client->query, simple_query_free);
        client->protocol_state = PROTOCOL_COMMANDS;
        client->has_deliverable_responses = true;
    }
}

static void release_step(ClientConnection *client)
{
    client->step = nullptr;
    client->request.connection = nullptr;
    client->idle_start_time = g_get_monotonic_time();
    client->has_deliverable_responses |= client->protocol_state == PROTOCOL_SKIP_TO_SYNC;
}

/* Makes one state transition. Returns false if none is possible yet. */
static bool advance_once(ClientConnection *client)
{
    /* The runner sets `last_move` when it has processed the step's result. */
    if (client->step && client->step->last_move != G_MAXINT) {
        release_step(client);
        return true;
    }
    if (client_is_copying(client))
        return read_next_message(client);
    /* On a service's connection, the messages after undelivered responses may belong to another actor. */
    if (client_get_state(client) != CLIENT_IDLE || client->has_deliverable_responses)
        return false;
    if (client->protocol_state == PROTOCOL_READY_PENDING)
        advance_to_ready(client);
    else if (client->protocol_state != PROTOCOL_CLOSING)
        return read_next_message(client);
    else if (client->connection.block != BLOCK_NONE || client->connection.session_lock_count > 0)
        begin_request(client, REQUEST_DISCONNECT, nullptr);
    else if (client->drop_state == DROP_RELEASING)
        deliver_drop(client);
    else
        close_connection(client);
    return true;
}

bool client_advance(ClientConnection *client)
{
    bool has_progressed = client->backend && client_process_responses(client);

    while (client->backend && advance_once(client))
        has_progressed = true;
    if (client->backend) {
        channel_write(&client->backend->channel);
    } else if (client->protocol_state == PROTOCOL_CLOSING) {
        close_connection(client);
        has_progressed = true;
    }
    return has_progressed;
}

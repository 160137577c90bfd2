#include "engine/proxy/client_responses.h"

/* The name of the proxy's own prepared statement, portal and savepoint. */
#define INTERNAL_NAME "pgtangle"

/* Every type of response except errors, notices and asynchronous messages. */
#define RESULT_TYPES "123CDINTnZ"

/* A message for which the backend's response is incomplete. */
typedef struct {
    char message_type;
    const char *hidden_types;
    Portal *portal;
    bool is_syntax_check; /* the Parse of client_send_syntax_check() */
} PendingResponse;

void pending_responses_add(GQueue *queue, char message_type, const char *hidden_types, Portal *portal)
{
    PendingResponse *pending = g_new(PendingResponse, 1);

    *pending = (PendingResponse){.message_type = message_type,
                                 .hidden_types = hidden_types,
                                 .portal = portal ? portal_ref(portal) : nullptr};
    g_queue_push_tail(queue, pending);
}

static void pending_response_free(gpointer data)
{
    PendingResponse *pending = data;

    g_clear_pointer(&pending->portal, portal_unref);
    g_free(pending);
}

void pending_responses_clear(GQueue *queue)
{
    g_queue_clear_full(queue, pending_response_free);
}

Portal *pending_responses_find_last_portal(const GQueue *queue)
{
    for (const GList *node = queue->tail; node; node = node->prev) {
        const PendingResponse *pending = node->data;

        if (pending->portal)
            return pending->portal;
    }
    return nullptr;
}

void client_send_staged_messages(ClientConnection *client)
{
    GByteArray *staged = client->staged_messages;

    client->is_sync_pending |= staged->len > 0;
    g_byte_array_append(client->backend->channel.out, staged->data, staged->len);
    g_byte_array_set_size(staged, 0);
    while (client->staged_responses.length > 0)
        g_queue_push_tail(&client->pending_responses, g_queue_pop_head(&client->staged_responses));
}

void client_send_sync(ClientConnection *client)
{
    message_build(client->backend->channel.out, 'S', "");
    pending_responses_add(&client->pending_responses, 'S', "Z", nullptr);
}

void client_send_query(ClientConnection *client, const char *sql, const char *hidden_types, Portal *portal)
{
    message_build(client->backend->channel.out, 'Q', "s", sql);
    pending_responses_add(&client->pending_responses, 'Q', hidden_types, portal);
}

static void close_internal_statement(GByteArray *out)
{
    message_build(out, 'C', "cs", 'P', INTERNAL_NAME);
    message_build(out, 'C', "cs", 'S', INTERNAL_NAME);
}

void client_send_internal(ClientConnection *client, const char *sql)
{
    GByteArray *out = client->backend->channel.out;

    close_internal_statement(out); /* it is still open if the previous statement failed */
    message_build(out, 'P', "ssh", INTERNAL_NAME, sql, 0);
    message_build(out, 'B', "sshhh", INTERNAL_NAME, INTERNAL_NAME, 0, 0, 0);
    message_build(out, 'E', "si", INTERNAL_NAME, 0);
    close_internal_statement(out);
    for (const char *type = "CCPBECC"; *type; type++)
        pending_responses_add(&client->pending_responses, *type, RESULT_TYPES, nullptr);
    client->is_sync_pending = true;
}

void client_begin_proxy_block(ClientConnection *client)
{
    client_send_query(client, "BEGIN", "CZ", nullptr);
    client->is_in_proxy_block = true;
}

/* The server checks the syntax of the whole text of a Parse before it rejects several statements, so the
 * Parse fails either way, and takes no lock or snapshot. A savepoint protects an open transaction. */
void client_send_syntax_check(ClientConnection *client, const char *sql)
{
    bool needs_savepoint = client->block == BLOCK_OPEN || client->block == BLOCK_IMPLICIT;

    if (client->block == BLOCK_IMPLICIT)
        client_begin_proxy_block(client);
    if (needs_savepoint)
        client_send_query(client, "SAVEPOINT " INTERNAL_NAME, RESULT_TYPES, nullptr);
    message_build(client->backend->channel.out, 'P', "ssh", "", sql, 0);
    pending_responses_add(&client->pending_responses, 'P', RESULT_TYPES, nullptr);
    ((PendingResponse *)g_queue_peek_tail(&client->pending_responses))->is_syntax_check = true;
    client_send_sync(client);
    if (needs_savepoint)
        client_send_query(client, "ROLLBACK TO " INTERNAL_NAME "; RELEASE " INTERNAL_NAME, RESULT_TYPES,
                          nullptr);
}

/* `message` is the ParseComplete or ErrorResponse. Text that is not split reaches the server as it is, so the
 * client receives the server's own syntax error, and no statement runs. */
static void finish_syntax_check(ClientConnection *client, const Message *message)
{
    /* Both errors have SQLSTATE 42601, and their text may be translated. */
    const char *function =
        message->type == 'E' ? backend_get_field(message, PG_DIAG_SOURCE_FUNCTION) : nullptr;

    if (g_strcmp0(function, "exec_parse_message") != 0)
        simple_query_disable_splitting(client->query);
    pending_response_free(g_queue_pop_head(&client->pending_responses));
}

static Step *get_active_step(const ClientConnection *client)
{
    return client->step && !client->step->is_completed ? client->step : nullptr;
}

static bool is_final_response(char message_type, char response_type)
{
    static const char *const final_types[] = {['P'] = "1",   ['B'] = "2", ['C'] = "3", ['D'] = "Tn",
                                              ['E'] = "CIs", ['S'] = "Z", ['Q'] = "Z", ['F'] = "Z"};

    return strchr(final_types[(int)message_type], response_type) != nullptr;
}

/* After an error in the extended protocol the server discards messages up to a Sync, and may release the
 * locks only then. It therefore gets a Sync at once, and the proxy discards the client's messages itself. */
static void process_error(ClientConnection *client, const Message *message)
{
    const PendingResponse *pending = g_queue_peek_head(&client->pending_responses);
    Step *step = get_active_step(client);

    if (step) {
        step_set_failure(step, backend_get_field, message);
        step->is_auxiliary &= step->bypasses_scheduler && step->kind != STEP_SYNC;
    }
    /* The server sends the last CommandComplete of a simple Query only after the commit has succeeded. */
    if (client->query && step && step->kind != STEP_STATEMENT && client->tag_size > 0)
        g_byte_array_remove_range(client->responses, client->tag_offset, client->tag_size);
    client->tag_size = 0;
    client_end_copy(client);
    if (!pending)
        return;
    if (client->query)
        simple_query_abort(client->query);
    client->request_kind = REQUEST_NONE;
    if (client->protocol_state == PROTOCOL_COMMANDS)
        client->protocol_state = PROTOCOL_SKIP_TO_SYNC;
    client->has_deliverable_responses |= client->protocol_state == PROTOCOL_SKIP_TO_SYNC && !step;
    if (is_final_response(pending->message_type, 'Z'))
        return;
    while ((pending = g_queue_peek_head(&client->pending_responses)) && pending->message_type != 'S')
        pending_response_free(g_queue_pop_head(&client->pending_responses));
    if (!pending)
        client_send_sync(client);
}

/* Until the next ReadyForQuery, only the command tags show the state of the transaction. */
static void process_command_tag(ClientConnection *client, const Portal *portal, const Message *message)
{
    static const char *const begin_tags[] = {"BEGIN", "START TRANSACTION", nullptr};
    static const char *const end_tags[] = {"COMMIT", "ROLLBACK", "PREPARE TRANSACTION", nullptr};
    Reader reader = reader_from_message(message);
    const char *tag = reader_read_string(&reader);
    Step *step = get_active_step(client);

    if (g_strv_contains(begin_tags, tag)) {
        client->block = BLOCK_OPEN;
        /* The client's BEGIN makes an implicit transaction explicit. */
        client->is_in_proxy_block &= !portal;
    }
    if (g_strv_contains(end_tags, tag))
        client->block = portal && portal->prepared->keeps_block_open ? BLOCK_OPEN : BLOCK_NONE;
    if (!portal)
        return;
    /* Only the last statement of a Query has its CommandComplete removed if the commit fails. */
    client->tag_offset = client->responses->len;
    client->tag_size = client->query && !simple_query_has_next(client->query) ? message_get_size(message) : 0;
    if (step && !step->tag)
        step->tag = g_strdup(tag);
}

static void process_row(ClientConnection *client, const Portal *portal, const Message *message)
{
    const Columns *columns = portal ? portal->prepared->columns : nullptr;
    Step *step = get_active_step(client);

    if (portal && (!step || step->is_auxiliary))
        return;

    g_autoptr(GPtrArray) values =
        backend_read_row(message, columns, portal ? portal->result_formats : (IntegerList){});

    if (!portal)
        return;

    g_autofree const char **names = g_new0(const char *, values->len + 1);

    for (guint i = 0; columns && i < MIN(values->len, columns->names->len); i++)
        names[i] = columns->names->pdata[i];
    step_add_row(step, (int)values->len, names, (const char *const *)values->pdata);
}

static void process_ready_for_query(ClientConnection *client, const Message *message)
{
    Reader reader = reader_from_message(message);
    guint64 status = reader_read_unsigned(&reader, 1);

    client->is_sync_pending = false;
    client->is_in_proxy_block &= status != 'I';
    client->block = status == 'I'               ? BLOCK_NONE
                    : status == 'E'             ? BLOCK_FAILED
                    : client->is_in_proxy_block ? BLOCK_IMPLICIT
                                                : BLOCK_OPEN;
}

/* Updates the connection and its active step. `portal` is nullptr for the proxy's own statements. */
static void track_response(ClientConnection *client, const Portal *portal, const Message *message)
{
    PreparedStatement *prepared = portal ? portal->prepared : nullptr;
    Reader reader = reader_from_message(message);

    if (message->type == 'C') {
        process_command_tag(client, portal, message);
    } else if (message->type == 'D') {
        process_row(client, portal, message);
    } else if (message->type == 'Z') {
        process_ready_for_query(client, message);
    } else if (message->type == 'G') {
        client->protocol_state = client->query ? PROTOCOL_COPY_SIMPLE : PROTOCOL_COPY_EXTENDED;
        client->has_deliverable_responses = true;
    } else if (message->type == 'd' && get_active_step(client)) {
        g_autofree char *line = g_strndup((const char *)message->body, message->length);

        step_add_row(client->step, 1, (const char *[]){nullptr}, (const char *[]){line});
    } else if (message->type == 't' && prepared) {
        prepared_set_types(prepared, integer_list_read(&reader, 4));
    } else if (message->type == 'T' && prepared) {
        g_clear_pointer(&prepared->columns, columns_free);
        prepared->columns = backend_read_columns(message);
    }
}

static void forward_response(ClientConnection *client, const Message *message)
{
    if (client->drop_state != DROP_NONE)
        return;
    /* The server counts an error's position from the start of the statement that it was sent. */
    if (client->query && (message->type == 'E' || message->type == 'N'))
        backend_append_with_position_offset(client->responses, message,
                                            simple_query_get_position(client->query));
    else
        message_append(client->responses, message);
    if (client->recorder && client->protocol_state != PROTOCOL_CLOSING)
        recorder_add_server_message(client->recorder, client, message);
}

void client_buffer_ready_for_query(ClientConnection *client)
{
    guint8 status = client->block == BLOCK_NONE ? 'I' : client->block == BLOCK_OPEN ? 'T' : 'E';
    Message message = {.type = 'Z', .body = &status, .length = sizeof status};

    server_parameters_report_changes(client->parameters, client->responses);
    message_append(client->responses, &message);
    if (client->recorder)
        recorder_add_server_message(client->recorder, client, &message);
}

/* The server reports settings before each ReadyForQuery, and the client receives fewer of those than the
 * proxy. It gets only the net change, in client_buffer_ready_for_query(). */
static void process_parameter_status(ClientConnection *client, const Message *message)
{
    Reader reader = reader_from_message(message);
    const char *name = reader_read_string(&reader);

    server_parameters_set(client->parameters, name, reader_read_string(&reader));
    if (client->recorder && client->protocol_state != PROTOCOL_CLOSING)
        recorder_add_server_message(client->recorder, client, message);
}

static void process_response(ClientConnection *client, const Message *message)
{
    const PendingResponse *pending = g_queue_peek_head(&client->pending_responses);

    if (message->type == 'N' && client->pool->sandbox &&
        connection_state_handle_notice(&client->connection, backend_get_field, message))
        return;
    if (pending && pending->is_syntax_check && (message->type == '1' || message->type == 'E')) {
        finish_syntax_check(client, message);
    } else if (message->type == 'S') {
        process_parameter_status(client, message);
    } else if (message->type == 'E') {
        process_error(client, message);
        forward_response(client, message);
    } else if (pending) {
        track_response(client, pending->portal, message);
        if (!strchr(pending->hidden_types, message->type))
            forward_response(client, message);
        if (is_final_response(pending->message_type, message->type))
            pending_response_free(g_queue_pop_head(&client->pending_responses));
    } else {
        /* An asynchronous notification, which an idle client may be waiting for. */
        forward_response(client, message);
        client->has_deliverable_responses |=
            client->protocol_state != PROTOCOL_READY_PENDING && !client->is_sync_pending;
    }
}

static const char *get_connection_loss_field(const void *, char code)
{
    return code == PG_DIAG_SQLSTATE          ? "08006"
           : code == PG_DIAG_MESSAGE_PRIMARY ? "the server closed the connection"
                                             : nullptr;
}

static void handle_connection_loss(ClientConnection *client)
{
    Step *step = get_active_step(client);

    if (step && step->kind != STEP_DISCONNECT)
        step_set_failure(step, get_connection_loss_field, nullptr);
    if (client->recorder)
        recorder_invalidate(client->recorder);
    pending_responses_clear(&client->pending_responses);
    client->block = BLOCK_NONE;
    client->protocol_state = PROTOCOL_CLOSING;
}

static void complete_step(ClientConnection *client, Step *step)
{
    const char *tag = g_steal_pointer(&client->substitute_tag);

    if (tag && !step_has_failed(step))
        forward_response(client, &(Message){'C', (const guint8 *)tag, strlen(tag) + 1});
    if (driver_resolve_fault(step, client->block))
        client_drop_connection(client);
    step->block_after = client->block;
    step->is_completed = true;
}

bool client_process_responses(ClientConnection *client)
{
    Channel *channel = &client->backend->channel;
    Step *step = get_active_step(client);
    bool has_progressed = false;

    for (Message message; channel_peek(channel, true, G_MAXINT32, &message) == FRAME_COMPLETE;) {
        process_response(client, &message);
        channel_consume(channel, &message);
        has_progressed = true;
    }
    if (channel->has_ended)
        handle_connection_loss(client);
    if (client->pending_responses.length > 0)
        return has_progressed;
    if (client->block == BLOCK_FAILED && client->is_in_proxy_block) {
        /* Without the proxy, the end of the Query would have ended the transaction. */
        client_send_internal(client, "ROLLBACK");
        client_send_sync(client);
    } else if (step) {
        complete_step(client, step);
        has_progressed = true;
    } else if (!client->step && client->connection.steps->len == 0) {
        client->connection.block = client->block;
    }
    return has_progressed;
}

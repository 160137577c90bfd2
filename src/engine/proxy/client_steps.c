#include "engine/proxy/client_steps.h"

#include "base/hash.h"
#include "engine/proxy/client_responses.h"
#include "engine/proxy/driver_queries.h"
#include "engine/proxy/program_patch.h"

/* A service's connections outlive a run, so their lookups of types occur in some runs only. */
static bool is_scheduled_catalog_read(const ClientConnection *client)
{
    return client->pool->schedules_catalog_reads &&
           driver_query_reads_catalog(client->portal->sql, client->listener_index == SHARED_LISTENER);
}

static void classify_statement(ClientConnection *client, Request *request)
{
    const PreparedStatement *prepared = client->portal->prepared;
    Control control = driver_read_control(request->sql);
    bool is_prepare = client->request_kind == REQUEST_PREPARE;
    bool is_driver_query =
        !g_hash_table_contains(client->pool->application_queries, HASH_KEY(prepared->identity)) &&
        driver_query_matches(client->pool->sandbox, &client->connection, request->sql, control) &&
        !is_scheduled_catalog_read(client);

    request->kind = is_prepare ? STEP_PREPARE : STEP_STATEMENT;
    request->control = is_prepare ? (Control){} : control;
    request->is_auxiliary = is_driver_query || is_prepare;
    request->bypasses_scheduler = is_driver_query && !(control.kind == CONTROL_NONE &&
                                                       connection_state_needs_snapshot(&client->connection));
}

static void build_request(ClientConnection *client, Request *request)
{
    ConnectionState *connection = &client->connection;
    guint64 identity = 0;

    if (client->request_kind == REQUEST_DISCONNECT) {
        *request = (Request){.kind = STEP_DISCONNECT, .sql = "ROLLBACK"};
    } else {
        *request = (Request){.sql = client->portal->sql, .location = client->portal->prepared->location};
        identity = client->portal->prepared->identity;
        request->stack = client->stack;
        if (client->stack)
            request->location =
                (SourceLocation){client->stack->frames[0].file, client->stack->frames[0].line};
        if (client->request_kind == REQUEST_COMMIT) {
            request->kind = STEP_SYNC;
            request->sql = "COMMIT";
            request->bypasses_scheduler = request->is_auxiliary =
                !connection_state_holds_locks(connection) || transaction_has_only_driver_queries(connection);
        } else {
            classify_statement(client, request);
        }
    }
    request->connection = connection;
    request->identity = hash_mix(identity, request->is_auxiliary);
}

void client_get_request(ClientConnection *client, Request *request)
{
    g_assert(client->request_kind != REQUEST_NONE);
    if (!client->request.connection)
        build_request(client, &client->request);
    *request = client->request;
}

guint64 client_get_statement_identity(ClientConnection *client)
{
    Request request;

    if (client_get_state(client) != CLIENT_REQUEST_PENDING)
        return 0;
    client_get_request(client, &request);
    return request.kind == STEP_STATEMENT && !request.is_auxiliary && request.control.kind == CONTROL_NONE
               ? client->portal->prepared->identity
               : 0;
}

/* Outside a transaction, the messages before the Flush open an implicit one that lasts until a Sync. */
static void send_flush(ClientConnection *client)
{
    message_build(client->backend->channel.out, 'H', "");
    if (client->block == BLOCK_NONE)
        client->block = BLOCK_IMPLICIT;
    client->is_sync_pending = true;
}

/* Executes `sql` with the extended protocol, so that its commit is a separate step. The client receives the
 * responses of a simple Query, which also leaves no unnamed statement behind. */
static void send_uncommitted(ClientConnection *client, const char *sql)
{
    GByteArray *out = client->backend->channel.out;

    message_build(out, 'P', "ssh", "", sql, 0);
    message_build(out, 'B', "sshhh", "", "", 0, 0, 0);
    message_build(out, 'C', "cs", 'S', "");
    message_build(out, 'D', "cs", 'P', "");
    message_build(out, 'E', "si", "", 0);
    for (const char *type = "PBCDE"; *type; type++)
        pending_responses_add(&client->pending_responses, *type, "123n", client->portal);
    send_flush(client);
}

/* Where the server would be in an implicit transaction, the proxy has opened an explicit one. Transaction
 * control statements behave differently in the two. */
static void send_in_proxy_block(ClientConnection *client, const char *sql, ControlKind control)
{
    /* Outside the block, the client's statement causes the server's own warning or error 25P01. */
    if (client->portal->prepared->needs_explicit_block || control == CONTROL_ROLLBACK)
        client_send_internal(client, "ROLLBACK");
    else if (control == CONTROL_COMMIT)
        client_send_internal(client, "COMMIT");
    /* A BEGIN causes a warning that it would not cause in an implicit transaction. */
    client_send_query(client, sql, control == CONTROL_BEGIN ? "NZ" : "Z", client->portal);
}

/* Sends the current statement of the simple Query. `control` is nullptr during the setup. */
static void send_query_statement(ClientConnection *client, const Control *control)
{
    g_autofree char *original_sql = simple_query_get_statement(client->query, client->parameters);

    if (!control) {
        client_send_query(client, original_sql, "Z", client->portal);
        return;
    }

    g_autofree char *sql = program_patch_rewrite(client, original_sql);
    Delivery delivery =
        connection_state_get_delivery(&client->connection, *control, simple_query_is_split(client->query));

    if (delivery == DELIVER_IN_BLOCK)
        client_begin_proxy_block(client);
    if (client->is_in_proxy_block)
        send_in_proxy_block(client, sql, control->kind);
    else if (delivery == DELIVER_UNCOMMITTED && client->portal->prepared->is_preparable)
        send_uncommitted(client, sql);
    else
        client_send_query(client, sql, "Z", client->portal);
}

/* `control` is nullptr during the setup. */
static void send_request(ClientConnection *client, const Control *control)
{
    const GByteArray *message = client->request_message;
    RequestKind kind = client->request_kind;

    client->request_kind = REQUEST_NONE;
    if (kind == REQUEST_DISCONNECT) {
        /* A Sync alone would commit an implicit transaction. */
        client_send_internal(client, "ROLLBACK");
        client_send_internal(client, DRIVER_UNLOCK_ALL_SQL);
        client_send_sync(client);
        return;
    }
    client_send_staged_messages(client);
    if (kind == REQUEST_EXECUTE || kind == REQUEST_FUNCTION_CALL) {
        g_byte_array_append(client->backend->channel.out, message->data, message->len);
        pending_responses_add(&client->pending_responses, (char)message->data[0], "Z", client->portal);
    }
    if (kind == REQUEST_PREPARE || kind == REQUEST_EXECUTE) {
        send_flush(client);
    } else if (kind == REQUEST_QUERY) {
        send_query_statement(client, control);
    } else if (kind == REQUEST_COMMIT) {
        if (client->is_in_proxy_block)
            client_send_internal(client, "COMMIT");
        client_send_sync(client);
    }
}

static bool ends_transaction(const Step *step)
{
    ControlKind kind = step->control.kind;

    return kind == CONTROL_COMMIT || kind == CONTROL_ROLLBACK;
}

/* Replaces the client's statement with one that fails with the injected SQLSTATE, or that does nothing if
 * the SQLSTATE is empty. */
static void send_injected_failure(ClientConnection *client, const Step *step)
{
    bool has_sqlstate = *step->injected_sqlstate != '\0';
    g_autofree char *sql = driver_build_failing_sql(step);

    client->request_kind = REQUEST_NONE;
    client_send_staged_messages(client);
    if (ends_transaction(step))
        client_send_internal(client, "ROLLBACK");
    if (has_sqlstate || !ends_transaction(step))
        client_send_internal(client, sql);
    send_flush(client);
    client->substitute_tag = has_sqlstate ? nullptr : ends_transaction(step) ? "ROLLBACK" : "SELECT 0";
}

void client_send_step(ClientConnection *client, Step *step)
{
    g_assert(client_get_state(client) == CLIENT_REQUEST_PENDING);
    client->step = step;
    /* The server module logs no scan of a catalog. */
    if (step->kind == STEP_STATEMENT && is_scheduled_catalog_read(client))
        step->effects |= EFFECT_READS;
    /* A transaction that contains only driver queries is hidden as a whole, with its BEGIN. */
    if (step->is_auxiliary && step->kind == STEP_STATEMENT && ends_transaction(step)) {
        for (guint i = 0; i < client->connection.steps->len; i++)
            ((Step *)client->connection.steps->pdata[i])->is_auxiliary = true;
    }
    if (client->recorder && !step->is_auxiliary && step->kind == STEP_STATEMENT)
        recorder_add_step(client->recorder, client->portal->prepared->identity);
    if (step->fault == FAULT_DISCONNECT) {
        client_drop_connection(client);
        client->request_kind = REQUEST_DISCONNECT;
    }
    if (!step->injected_sqlstate && client->request_kind != REQUEST_DISCONNECT)
        program_patch_begin_step(client, step);
    if (step->injected_sqlstate)
        send_injected_failure(client, step);
    else
        send_request(client, &step->control);
    channel_write(&client->backend->channel);
}

void client_send_unscheduled(ClientConnection *client)
{
    Request request = {};

    if (client->pool->sandbox)
        client_get_request(client, &request);
    send_request(client, client->pool->sandbox ? &request.control : nullptr);
    channel_write(&client->backend->channel);
}

/* Sends a Sync, and blocks until all responses have arrived. */
static bool sync_and_wait(ClientConnection *client, GError **error)
{
    client_send_sync(client);
    client_process_responses(client);
    while (client->pending_responses.length > 0) {
        if (!pooled_connection_wait(client->backend, client->pool->options->deadline, error))
            return false;
        client_process_responses(client);
    }
    return true;
}

bool client_release_advisory_locks(ClientConnection *client, GError **error)
{
    client_send_internal(client, DRIVER_UNLOCK_ALL_SQL);
    return sync_and_wait(client, error);
}

/* The thread of one connection: passes messages between the suite and its server, or a search's proxy. */
#include <sys/socket.h>
#include <unistd.h>

#include "command/scan/suite/suite_state.h"
#include "engine/proxy/hooks.h"

/* With this much unsent output, the relay stops reading what would add to it. */
constexpr guint MAX_BACKLOG_BYTES = 4 << 20;
constexpr guint FIELDS_PER_FRAME = 3;

/* A search that ends a run frees an actor's process just after its connections. A fault closes a connection
 * alone. */
constexpr int ABANDONMENT_TIMEOUT_MS = 20;

static Upstream *get_upstream(const Relay *relay)
{
    return relay->invocation ? relay->proxy_upstream : relay->connection.upstream;
}

static struct pollfd get_poll_entry(const Channel *channel, const Channel *destination)
{
    struct pollfd entry = channel ? channel_get_poll_entry(channel) : (struct pollfd){.fd = -1};

    if (destination && destination->out->len > MAX_BACKLOG_BYTES)
        entry.events &= ~POLLIN;
    return entry;
}

bool relay_wait(Relay *relay)
{
    Upstream *upstream = get_upstream(relay);
    Channel *channels[] = {&relay->channel, upstream ? &upstream->channel : nullptr};

    for (guint i = 0; i < G_N_ELEMENTS(channels) && channels[i]; i++)
        channel_write(channels[i]);

    struct pollfd entries[] = {get_poll_entry(channels[0], channels[1]),
                               get_poll_entry(channels[1], channels[0]),
                               {relay->run->stop_event, POLLIN, 0},
                               {relay->invocation ? relay->invocation->end_event : -1, POLLIN, 0}};

    poll(entries, G_N_ELEMENTS(entries), -1);
    for (guint i = 0; i < G_N_ELEMENTS(channels) && channels[i]; i++) {
        if (entries[i].revents & ~POLLOUT)
            channel_read(channels[i]);
    }
    return entries[2].revents == 0;
}

/* An operation that returns inside a transaction leaves the commit to its caller. */
static void end_invocation(Relay *relay)
{
    Upstream *upstream = relay->proxy_upstream;

    if (upstream && relay->invocation->outcome == OUTCOME_RETURNED && upstream->status == 'T' &&
        upstream_is_idle(upstream))
        upstream_run(upstream, "COMMIT", nullptr);
    g_clear_pointer(&relay->proxy_upstream, upstream_free);
    g_clear_pointer(&relay->invocation, invocation_unref);
    transaction_map_clear(&relay->transaction_map);
    relay->inherited_session = nullptr;
    relay->is_abandoned = false;
}

/* A pool that loses a connection opens another, on behalf of whichever call waits for one. So an abandoned
 * invocation keeps its connection, and fails with ordinary errors in a database that has no tables. */
static bool connect_to_empty_database(Relay *relay)
{
    static const char parameters[] = "user\0pgtangle\0database\0pgtangle_abandoned\0";
    g_autoptr(GBytes) parameter_bytes = g_bytes_new_static(parameters, sizeof parameters);
    g_autoptr(GByteArray) responses = g_byte_array_new();
    g_autoptr(Upstream) lost_upstream = relay->proxy_upstream;
    int pending_count = lost_upstream ? lost_upstream->pending_count : 0;

    for (int i = 0; i < pending_count + (lost_upstream && lost_upstream->needs_sync); i++) {
        message_build(relay->channel.out, 'E', "ssssc", "SERROR", "VERROR", "C57014",
                      "Mpgtangle has ended this run of the call", 0);
        if (i < pending_count)
            message_build(relay->channel.out, 'Z', "c", 'I');
    }
    relay->proxy_upstream = relay_open_session(relay->run, parameter_bytes, responses);
    relay->is_abandoned = true;
    return relay->proxy_upstream != nullptr;
}

/* `port` is that of the connection whose session the invocation continues. */
static bool begin_invocation(Relay *relay, const char *id, const char *port)
{
    g_autoptr(Invocation) invocation = invocation_table_find(relay->run->invocations, id);
    g_autoptr(GByteArray) responses = g_byte_array_new();
    char sqlstate[6];

    if (invocation && invocation == relay->invocation)
        return true;
    if (relay->invocation && relay->invocation->outcome != OUTCOME_PENDING)
        end_invocation(relay);
    if (!invocation || relay->invocation)
        return false;

    const Callable *callable = invocation->callable;

    relay->inherited_session =
        g_hash_table_lookup(callable->sessions, GINT_TO_POINTER((int)g_ascii_strtoll(port, nullptr, 10)));
    transaction_map_init(&relay->transaction_map,
                         relay->inherited_session && relay->inherited_session->is_in_transaction,
                         callable->autocommit);
    relay->invocation = g_steal_pointer(&invocation);
    if (invocation_is_abandoned(relay->invocation, 0))
        return connect_to_empty_database(relay);
    relay->proxy_upstream = upstream_connect_loopback(relay->invocation->proxy_port, nullptr);
    return relay->proxy_upstream && upstream_log_in(relay->proxy_upstream, callable->parameters,
                                                    relay->invocation->proxy_password, responses, sqlstate);
}

static bool is_test_file(const Relay *relay, const SourceFrame *frame)
{
    return g_regex_match(relay->run->options->test_files, frame->file, 0, nullptr);
}

/* Keeps the application's frames that lie directly below a test's frame, or all of them if there is no
 * test's. */
static void read_stack(Relay *relay, const Message *message, const GPtrArray *fields)
{
    const char *end = (const char *)message->body + message->length;
    const char *start = fields->len > 1 ? fields->pdata[1] : end;
    const CallStack *stack = call_stack_intern(start, end - start);
    int frame_count = stack ? stack->frame_count : 0;
    int first = 0;

    while (first < frame_count && is_test_file(relay, &stack->frames[first]))
        first++;

    int limit = first;

    while (limit < frame_count && !is_test_file(relay, &stack->frames[limit]))
        limit++;
    /* The frames above the outermost test are those of the test runner. */
    if (first > 0 && limit == frame_count)
        limit = first;
    end = limit < frame_count ? fields->pdata[1 + limit * FIELDS_PER_FRAME] : end;
    start = first < limit ? fields->pdata[1 + first * FIELDS_PER_FRAME] : end;
    relay->connection.stack = call_stack_intern(start, end - start);
    g_byte_array_set_size(relay->stack_message, 0);
    message_build(relay->stack_message, HOOK_MESSAGE_TYPE, "sb", "stack", start, (gsize)(end - start));
}

/* The fields are the kind, the key, the flags, and perhaps the test's frame. */
static void read_call(Relay *relay, const Message *message, const GPtrArray *fields)
{
    SuiteConnection *connection = &relay->connection;
    const char *end = (const char *)message->body + message->length;
    const char *start = fields->len > 3 ? fields->pdata[3] : end;
    const CallStack *site = call_stack_intern(start, end - start);

    g_free(connection->call_key);
    connection->call_key = g_strdup(fields->pdata[1]);
    connection->is_callable = strstr(fields->pdata[2], "callable") != nullptr;
    connection->shares_process = strstr(fields->pdata[2], "shared_process") != nullptr;
    connection->autocommit = strstr(fields->pdata[2], "autocommit_unless_locking") ? AUTOCOMMIT_UNLESS_LOCKING
                             : strstr(fields->pdata[2], "autocommit")              ? AUTOCOMMIT_ALWAYS
                                                                                   : AUTOCOMMIT_NEVER;
    connection->call_site = site ? site->frames[0] : (SourceFrame){};
}

static bool process_hook_message(Relay *relay, const Message *message)
{
    g_autoptr(GPtrArray) fields = hook_message_read_fields(message);
    const char *kind = fields->len > 0 ? fields->pdata[0] : "";

    relay->connection.has_hooks = true;
    if (strcmp(kind, "stack") == 0) {
        g_clear_pointer(&relay->connection.call_key, g_free);
        read_stack(relay, message, fields);
    } else if (strcmp(kind, "call") == 0 && fields->len >= 3) {
        read_call(relay, message, fields);
    } else if (strcmp(kind, "invocation") == 0 && fields->len == 3) {
        return begin_invocation(relay, fields->pdata[1], fields->pdata[2]);
    }
    return true;
}

/* Returns false if the connection must be closed. */
static bool process_client_input(Relay *relay)
{
    Message message;
    Framing framing;

    while ((framing = channel_peek(&relay->channel, true, WIRE_MAX_MESSAGE, &message)) == FRAME_COMPLETE) {
        channel_consume(&relay->channel, &message);
        if (message.type == 'X' ||
            (message.type == HOOK_MESSAGE_TYPE && !process_hook_message(relay, &message)))
            return false;
        if (message.type == HOOK_MESSAGE_TYPE)
            continue;
        if (!get_upstream(relay))
            return false;
        message_append(relay->request, &message);
        /* Parse, Bind, Describe, Execute and Close need no response until a later message, so they are
         * buffered. */
        if (!strchr("PBDEC", message.type))
            relay_forward_request(relay, get_upstream(relay));
    }
    return framing == FRAME_PARTIAL && !relay->channel.has_ended;
}

/* A value in binary format can be read only with the type that the server has inferred. */
static void read_parameter_types(Relay *relay, const Message *message)
{
    Reader reader = reader_from_message(message);
    IntegerList types = integer_list_read(&reader, sizeof(guint32));

    if (relay->undescribed_statement && reader_is_done(&reader))
        prepared_set_types(g_steal_pointer(&relay->undescribed_statement), types);
}

/* Returns false if the server has closed the connection. */
static bool process_server_input(Relay *relay)
{
    const SuiteObserver *observer = &relay->run->observer;
    Upstream *upstream = get_upstream(relay);
    Message message;

    while (upstream && channel_peek(&upstream->channel, true, WIRE_MAX_MESSAGE, &message) == FRAME_COMPLETE) {
        channel_consume(&upstream->channel, &message);
        if (message.type == 'E' && !relay->invocation && observer->add_error)
            observer->add_error(observer->context, &relay->connection);
        if (message.type == 't')
            read_parameter_types(relay, &message);
        /* The server ignores a Sync that it receives during a COPY. */
        if (message.type == 'G' && upstream->pending_count > 0 && relay->has_sent_sync)
            upstream->pending_count--;
        if (message.type != 'Z' || message.length != 1) {
            message_append(relay->channel.out, &message);
            continue;
        }
        upstream->pending_count = MAX(upstream->pending_count - 1, 0);
        upstream->status = (char)message.body[0];
        if (!relay->invocation)
            relay->is_in_transaction = upstream->status != 'I' || upstream->pending_count > 0;
        message_build(relay->channel.out, 'Z', "c",
                      relay->invocation && relay->transaction_map.is_wrapped && upstream->status == 'I'
                          ? 'T'
                          : upstream->status);
    }
    return !upstream || !upstream->channel.has_ended;
}

static void transfer_messages(Relay *relay)
{
    do {
        if (!process_server_input(relay) &&
            !(relay->invocation && !relay->is_abandoned &&
              invocation_is_abandoned(relay->invocation, ABANDONMENT_TIMEOUT_MS) &&
              connect_to_empty_database(relay)))
            break;
        if (relay->invocation && relay->invocation->outcome != OUTCOME_PENDING)
            end_invocation(relay);
    } while (process_client_input(relay) && relay_wait(relay));
}

static void free_relay(Relay *relay)
{
    SuiteRun *run = relay->run;

    channel_write(&relay->channel);
    close(relay->channel.socket);
    if (relay->invocation)
        end_invocation(relay);
    if (run->observer.close_connection)
        run->observer.close_connection(run->observer.context, &relay->connection);
    g_clear_pointer(&relay->connection.upstream, upstream_free);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->mutex);

    g_ptr_array_remove_fast(run->relays, relay);
    g_clear_pointer(&relay->connection.parameters, g_bytes_unref);
    g_free(relay->connection.call_key);
    channel_clear(&relay->channel);
    g_hash_table_unref(relay->statements);
    g_byte_array_unref(relay->request);
    g_byte_array_unref(relay->stack_message);
    g_free(relay);
    g_cond_broadcast(&run->changed);
}

static gpointer serve_connection(gpointer relay)
{
    if (relay_log_in(relay))
        transfer_messages(relay);
    free_relay(relay);
    return nullptr;
}

void relay_start(SuiteRun *run, int socket, int client_port)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->mutex);
    Relay *relay = g_new(Relay, 1);

    *relay = (Relay){.run = run,
                     .client_port = client_port,
                     .statements = parsed_statements_new(nullptr),
                     .request = g_byte_array_new(),
                     .stack_message = g_byte_array_new()};
    channel_init(&relay->channel, socket);
    g_ptr_array_add(run->relays, relay);
    g_thread_unref(g_thread_new("relay", serve_connection, relay));
}

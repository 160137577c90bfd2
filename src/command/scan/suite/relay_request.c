/* Finds the statements in a request, and forwards it. */
#include "command/scan/suite/suite_state.h"
#include "sql/split.h"

typedef struct {
    Message message;
    Command command;
} RequestMessage;

static void clear_parsed_statement(gpointer data)
{
    ParsedStatement *statement = data;

    g_bytes_unref(statement->message);
    prepared_unref(statement->prepared);
}

static void release_parsed_statement(gpointer statement)
{
    g_atomic_rc_box_release_full(statement, clear_parsed_statement);
}

static void copy_parsed_statement(gpointer name, gpointer statement, gpointer table)
{
    g_hash_table_insert(table, g_strdup(name), g_atomic_rc_box_acquire(statement));
}

GHashTable *parsed_statements_new(GHashTable *original)
{
    GHashTable *table = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release_parsed_statement);

    if (original)
        g_hash_table_foreach(original, copy_parsed_statement, table);
    return table;
}

static const ParsedStatement *find_statement(const Relay *relay, const char *name)
{
    const ParsedStatement *statement = g_hash_table_lookup(relay->statements, name);

    return statement || !relay->inherited_session
               ? statement
               : g_hash_table_lookup(relay->inherited_session->statements, name);
}

static void add_parsed_statement(Relay *relay, const RequestMessage *parse)
{
    ParsedStatement *statement = g_atomic_rc_box_new(ParsedStatement);
    GByteArray *bytes = g_byte_array_new();

    message_append(bytes, &parse->message);
    *statement = (ParsedStatement){g_byte_array_free_to_bytes(bytes), prepared_new(parse->command.sql)};
    prepared_set_types(statement->prepared, parse->command.types);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&relay->run->mutex);

    g_hash_table_replace(relay->statements, g_strdup(parse->command.statement), statement);
    relay->undescribed_statement = relay->invocation ? nullptr : statement->prepared;
}

/* A message that is not valid has an empty command, and is left for the server to reject. */
static GArray *split_request(const GByteArray *request)
{
    GArray *messages = g_array_new(FALSE, FALSE, sizeof(RequestMessage));
    RequestMessage entry;

    for (gsize offset = 0; message_read_frame(request->data + offset, request->len - offset, true,
                                              WIRE_MAX_MESSAGE, &entry.message) == FRAME_COMPLETE;
         offset += message_get_size(&entry.message)) {
        if (!frontend_read_command(&entry.message, &entry.command))
            entry.command = (Command){};
        g_array_append_val(messages, entry);
    }
    return messages;
}

/* The client may have prepared a statement on another upstream connection than the one that now executes it.
 */
static void parse_missing_statements(const Relay *relay, Upstream *upstream, const GArray *messages)
{
    for (guint i = 0; i < messages->len; i++) {
        const RequestMessage *entry = &g_array_index(messages, RequestMessage, i);
        const char *name = entry->command.statement;

        if (!name || !*name || entry->message.type == 'C' ||
            !g_hash_table_add(upstream->statement_names, g_strdup(name)) || entry->message.type == 'P')
            continue;

        const ParsedStatement *statement = find_statement(relay, name);

        if (!statement || !upstream_is_idle(upstream))
            continue;
        g_byte_array_append(upstream->channel.out, g_bytes_get_data(statement->message, nullptr),
                            g_bytes_get_size(statement->message));
        /* A search's proxy needs the types in order to show binary parameters. */
        message_build(upstream->channel.out, 'D', "cs", 'S', name);
        message_build(upstream->channel.out, 'S', "");

        [[maybe_unused]] g_autoptr(GPtrArray) rows = upstream_complete_request(upstream, nullptr);
    }
}

/* Returns the text with which the request begins, or nullptr if it continues an earlier one. */
static const char *get_first_sql(const Relay *relay, const GArray *messages)
{
    for (guint i = 0; i < messages->len; i++) {
        const RequestMessage *entry = &g_array_index(messages, RequestMessage, i);
        const char *name = entry->message.type == 'B' ? entry->command.statement : nullptr;
        const ParsedStatement *statement = name && *name ? find_statement(relay, name) : nullptr;

        if (entry->command.sql || entry->message.type == 'B')
            return statement ? statement->prepared->sql : entry->command.sql;
    }
    return nullptr;
}

static void report_statement(Relay *relay, const char *sql)
{
    const SuiteObserver *observer = &relay->run->observer;

    if (observer->add_statement)
        observer->add_statement(observer->context, &relay->connection, sql);
}

static void report_message(Relay *relay, const RequestMessage *entry)
{
    const Command *command = &entry->command;

    if (entry->message.type == 'Q' && command->sql) {
        const char *end = command->sql + strlen(command->sql);

        for (SqlSpan span = sql_split_next(command->sql, end); span.start;
             span = sql_split_next(span.end, end)) {
            g_autofree char *sql = g_strndup(span.start, span.end - span.start);

            report_statement(relay, sql);
        }
    } else if (entry->message.type == 'B' && command->statement) {
        const ParsedStatement *statement = find_statement(relay, command->statement);
        g_autoptr(Portal) portal = statement ? portal_new(statement->prepared, command, nullptr) : nullptr;

        if (portal)
            report_statement(relay, portal->sql);
    }
}

static void append_translated_query(Relay *relay, GByteArray *out, const char *text)
{
    g_autoptr(GString) translation = g_string_new(nullptr);
    const char *end = text + strlen(text);
    bool is_changed = false;

    for (SqlSpan span = sql_split_next(text, end); span.start; span = sql_split_next(span.end, end)) {
        g_autofree char *sql = g_strndup(span.start, span.end - span.start);
        bool needs_begin = false;
        const char *replacement = transaction_map_translate(&relay->transaction_map, sql, &needs_begin);

        g_string_append_printf(translation, "%s%s%s", translation->len > 0 ? "; " : "",
                               needs_begin ? "BEGIN; " : "", replacement ? replacement : sql);
        is_changed |= replacement || needs_begin;
    }
    message_build(out, 'Q', "s", is_changed ? translation->str : text);
}

static void append_translated_message(Relay *relay, GByteArray *out, const RequestMessage *entry)
{
    const char *replacement = nullptr;
    bool needs_begin = false;

    if (entry->message.type == 'Q' && entry->command.sql) {
        append_translated_query(relay, out, entry->command.sql);
        return;
    }
    if (entry->message.type == 'P' && entry->command.sql)
        replacement = transaction_map_translate(&relay->transaction_map, entry->command.sql, &needs_begin);
    if (replacement)
        message_build(out, 'P', "ssh", entry->command.statement, replacement, 0);
    else
        message_append(out, &entry->message);
}

/* Sends the BEGIN that the translation of a request needs as a request of its own, which the client never
 * sees. */
static void begin_transaction(Relay *relay, Upstream *upstream, const char *first_sql)
{
    g_autofree char *savepoint = nullptr;
    bool needs_begin = false;

    if (upstream_is_idle(upstream) &&
        transaction_command_classify(first_sql, &savepoint) == TRANSACTION_COMMAND_NONE)
        transaction_map_translate(&relay->transaction_map, first_sql, &needs_begin);
    if (needs_begin)
        upstream_run(upstream, "BEGIN", nullptr);
}

void relay_forward_request(Relay *relay, Upstream *upstream)
{
    const SuiteObserver *observer = &relay->run->observer;
    g_autoptr(GArray) messages = split_request(relay->request);
    const char *first_sql = get_first_sql(relay, messages);
    GByteArray *out = upstream->channel.out;

    relay->connection.accepts_query = first_sql && upstream_is_idle(upstream) && upstream->status != 'E';
    if (first_sql && relay->invocation)
        begin_transaction(relay, upstream, first_sql);
    else if (first_sql && observer->prepare_request)
        observer->prepare_request(observer->context, &relay->connection, first_sql);
    parse_missing_statements(relay, upstream, messages);
    for (guint i = 0; i < messages->len; i++) {
        const RequestMessage *entry = &g_array_index(messages, RequestMessage, i);

        if (entry->message.type == 'P' && entry->command.sql)
            add_parsed_statement(relay, entry);
        if (!relay->invocation)
            report_message(relay, entry);
    }
    if (relay->invocation && !relay->is_abandoned)
        g_byte_array_append(out, relay->stack_message->data, relay->stack_message->len);
    g_byte_array_set_size(relay->stack_message, 0);
    for (guint i = 0; i < messages->len; i++) {
        const RequestMessage *entry = &g_array_index(messages, RequestMessage, i);
        char type = entry->message.type;

        if (relay->invocation)
            append_translated_message(relay, out, entry);
        else
            message_append(out, &entry->message);
        upstream->pending_count += strchr("QSF", type) != nullptr;
        upstream->needs_sync = strchr("PBDEC", type) || (upstream->needs_sync && type != 'S');
        relay->has_sent_sync = type == 'S';
    }
    if (!relay->invocation)
        relay->is_in_transaction = upstream->status != 'I' || !upstream_is_idle(upstream);
    g_byte_array_set_size(relay->request, 0);
}

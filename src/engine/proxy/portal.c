#include "engine/proxy/portal.h"

#include "base/hash.h"
#include "engine/proxy/binary_literal.h"
#include "engine/proxy/comment_tags.h"
#include "pg/wire/value.h"
#include "sql/normalize.h"
#include "sql/parameters.h"
#include "sql/split.h"

static guint64 compute_identity(const GArray *tokens)
{
    const SqlToken *first = sql_token_get(tokens, 0);
    /* Drivers generate the names of savepoints, cursors and prepared statements. */
    g_autofree char *normalized_sql =
        sql_token_in(first, "savepoint release rollback declare fetch move close prepare execute")
            ? sql_token_get_value(first)
            : sql_normalize_tokens(tokens);

    return hash_text(0, normalized_sql);
}

static bool needs_explicit_block(const GArray *tokens, bool keeps_block_open)
{
    const SqlToken *first = sql_token_get(tokens, 0);

    return sql_token_in(first, "savepoint release") ||
           (sql_token_in(first, "commit end rollback abort") && keeps_block_open);
}

/* In a Query, $1 is an error. In a Parse it declares a parameter. */
static bool is_preparable(const GArray *tokens)
{
    if (!sql_token_in(sql_token_get(tokens, 0), "select insert update delete merge with call values ("))
        return true;
    for (int i = 0; i < (int)tokens->len; i++) {
        if (sql_token_get(tokens, i)->kind == SQL_PARAMETER)
            return false;
    }
    return true;
}

PreparedStatement *prepared_new(const char *text)
{
    const char *end = text + strlen(text);
    SqlSpan span = sql_split_next(text, end);
    PreparedStatement *prepared = g_rc_box_new0(PreparedStatement);

    prepared->sql = span.start ? g_strndup(span.start, span.end - span.start) : g_strdup("");

    g_autoptr(GArray) tokens = sql_tokenize(prepared->sql);

    prepared->location = comment_tags_get_location(text);
    prepared->identity = compute_identity(tokens);
    prepared->keeps_block_open =
        sql_tokens_find(tokens, "to") >= 0 || sql_tokens_find(tokens, "and chain") >= 0;
    prepared->needs_explicit_block = needs_explicit_block(tokens, prepared->keeps_block_open);
    prepared->is_preparable = is_preparable(tokens);
    prepared->parameter_types = g_array_new(FALSE, FALSE, sizeof(guint32));
    return prepared;
}

static void clear_prepared(gpointer data)
{
    PreparedStatement *prepared = data;

    g_free(prepared->sql);
    g_array_unref(prepared->parameter_types);
    g_clear_pointer(&prepared->columns, columns_free);
}

void prepared_unref(PreparedStatement *prepared)
{
    g_rc_box_release_full(prepared, clear_prepared);
}

void prepared_set_types(PreparedStatement *prepared, IntegerList types)
{
    g_array_set_size(prepared->parameter_types, types.count);
    for (guint i = 0; i < types.count; i++)
        g_array_index(prepared->parameter_types, guint32, i) = integer_list_get(types, i);
}

static bool append_literal(GString *sql, guint64 number, const SqlToken *parameter, gconstpointer values)
{
    const GPtrArray *literals = values;

    if (number < 1 || number > literals->len)
        return false;

    const char *literal = literals->pdata[number - 1];
    /* If the statement casts the parameter, omit the literal's own cast. */
    const char *quote = sql_token_is(parameter + 1, "::") ? strrchr(literal, '\'') : nullptr;

    g_string_append_len(sql, literal, quote ? quote + 1 - literal : -1);
    return true;
}

static char *substitute_parameters(const PreparedStatement *prepared, const Command *bind,
                                   const Sandbox *sandbox)
{
    g_autoptr(GPtrArray) literals = g_ptr_array_new_with_free_func(g_free);
    Reader values = bind->values;

    for (guint i = 0; i < bind->value_count; i++) {
        guint32 type =
            i < prepared->parameter_types->len ? g_array_index(prepared->parameter_types, guint32, i) : 0;
        Datum value = reader_read_datum(&values);
        bool is_binary = format_is_binary(bind->formats, i);
        char *literal = sandbox && is_binary && value.bytes && type && !value_can_decode(type)
                            ? binary_literal_fetch(sandbox->control, sandbox->options.deadline, value, type)
                            : nullptr;

        g_ptr_array_add(literals, literal ? literal : value_format_literal(value, type, is_binary));
    }
    return sql_fill_parameters(prepared->sql, append_literal, literals);
}

Portal *portal_new(PreparedStatement *prepared, const Command *bind, const Sandbox *sandbox)
{
    Portal *portal = g_rc_box_new0(Portal);

    portal->prepared = g_rc_box_acquire(prepared);
    portal->sql = bind && bind->value_count > 0 ? substitute_parameters(prepared, bind, sandbox)
                                                : g_strdup(prepared->sql);
    if (bind) {
        portal->result_formats = bind->result_formats;
        portal->result_formats.bytes = g_memdup2(
            bind->result_formats.bytes, bind->result_formats.count * bind->result_formats.element_size);
    }
    return portal;
}

Portal *portal_new_from_sql(const char *text)
{
    g_autoptr(PreparedStatement) prepared = prepared_new(text);

    return portal_new(prepared, nullptr, nullptr);
}

Portal *portal_ref(Portal *portal)
{
    return g_rc_box_acquire(portal);
}

static void clear_portal(gpointer data)
{
    Portal *portal = data;

    prepared_unref(portal->prepared);
    g_free(portal->sql);
    g_free((gpointer)portal->result_formats.bytes);
}

void portal_unref(Portal *portal)
{
    g_rc_box_release_full(portal, clear_portal);
}

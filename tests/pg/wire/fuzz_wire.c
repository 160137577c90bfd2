/* Fuzzes the protocol codec and the proxy's analysis of statements.
 *
 *   fuzz_wire ROUNDS   seeded mutations of valid messages
 *
 * With -DWITH_LIBFUZZER it has no main(), for clang's -fsanitize=fuzzer. */
#include <string.h>

#include "engine/proxy/portal.h"
#include "pg/wire/value.h"
#include "sql/lexer.h"

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size);

static const guint32 types[] = {0,    16,   17,   20,   21,   23,   25,   26,   700,  701, 1007,
                                1009, 1082, 1083, 1114, 1184, 1186, 1231, 1700, 2950, 3802};

/* Asserts that any bytes format as one literal, with at most a cast and a sign. */
static void check_literal(Datum value, guint32 type, bool is_binary)
{
    g_autofree char *literal = value_format_literal(value, type, is_binary);
    g_autoptr(GArray) tokens = sql_tokenize(literal);
    int value_count = 0;

    for (int i = 0; i < (int)tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, i);

        g_assert(!token->is_unclosed);
        if (!sql_token_in(token, "( - ) :: [ ]") && !sql_token_is(sql_token_get(tokens, i - 1), "::"))
            value_count++;
    }
    g_assert_cmpint(value_count, ==, 1);
}

static void process_message(const Message *message, PreparedStatement **prepared)
{
    g_autoptr(GByteArray) serialized = g_byte_array_new();
    Columns *columns = backend_read_columns(message);
    Command command;

    message_append(serialized, message);
    g_assert_cmpmem(serialized->data, serialized->len, message->body - 5, message_get_size(message));
    backend_get_field(message, 'M');
    backend_append_with_position_offset(serialized, message, 1);
    g_ptr_array_unref(backend_read_row(message, columns, (IntegerList){(const guint8 *)"\0\1", 1, 2}));
    columns_free(columns);
    check_literal((Datum){message->body, message->length}, types[(guchar)message->type % G_N_ELEMENTS(types)],
                  true);
    if (!frontend_read_command(message, &command))
        return;
    if (command.sql) {
        prepared_unref(*prepared);
        *prepared = prepared_new(command.sql);
        prepared_set_types(*prepared, command.types);
    }
    portal_unref(portal_new(*prepared, &command, nullptr));
    for (guint i = 0; i < command.value_count; i++) {
        Datum value = reader_read_datum(&command.values);

        for (gsize type = 0; type < G_N_ELEMENTS(types); type++)
            check_literal(value, types[type], format_is_binary(command.formats, i));
    }
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    g_autoptr(PreparedStatement) prepared = prepared_new("SELECT $1, $2");
    Message message;
    Startup startup;

    if (frontend_read_startup(&(Message){0, data, size}, &startup))
        g_assert_cmpuint(startup.parameters.remaining, <, size);
    while (message_read_frame(data, size, true, WIRE_MAX_MESSAGE, &message) == FRAME_COMPLETE) {
        process_message(&message, &prepared);
        data += message_get_size(&message);
        size -= message_get_size(&message);
    }
    return 0;
}

#ifndef WITH_LIBFUZZER
static GByteArray *generate_sample(GRand *random)
{
    GByteArray *out = g_byte_array_new();

    switch (g_rand_int_range(random, 0, 5)) {
    case 0:
        message_build(out, 'P', "sshii", "s", "SELECT $1 -$2 /*file='a%3A1',line:2,controller='c'*/", 2, 1700,
                      1009);
        message_build(out, 'B', "sshhhihhhhhhiiiiiiichh", "", "s", 1, 1, 2, 12, 2, 0, 0x4000, 2, 12, 3400, 25,
                      1, 0, 25, 1, 1, 1, '"', 1, 1);
        break;
    case 1:
        message_build(out, 'B', "sshhhiiiiih", "", "", 1, 1, 2, 8, g_rand_int(random), g_rand_int(random), 4,
                      g_rand_int(random), 0);
        message_build(out, 'E', "si", "", 0);
        break;
    case 2:
        message_build(out, 'T', "hsihihih", 1, "id", 0, 0, 23, 4, -1, 1);
        message_build(out, 'D', "hiii", 2, 4, 7, -1);
        message_build(out, 'E', "cscscsc", 'C', "40P01", 'P', "9", 'M', "deadlock", 0);
        break;
    case 3:
        message_build(out, 'Q', "s", "SAVEPOINT \"a\"; SELECT E'\\'' /* x */");
        message_build(out, 'F', "ihhisihh", 177, 0, 2, 4, "1'\\", 2, 0x2d31, 0);
        break;
    default:
        g_byte_array_append(out, (const guint8 *)"\0\3\0\0user\0a\0", 12);
    }
    return out;
}

int main(int count, char **arguments)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (gint64 rounds = count > 1 ? g_ascii_strtoll(arguments[1], nullptr, 10) : 1; rounds > 0; rounds--) {
        g_autoptr(GByteArray) bytes = generate_sample(random);

        for (int edits = g_rand_int_range(random, 0, 4); edits > 0; edits--)
            bytes->data[g_rand_int_range(random, 0, (int)bytes->len)] =
                g_rand_boolean(random) ? g_rand_int(random) : (guint32)g_rand_int_range(random, -1, 3);

        /* A copy without spare capacity, so that ASan detects a read past the end. */
        gsize size =
            bytes->len - (g_rand_int_range(random, 0, 8) ? 0 : g_rand_int_range(random, 0, (int)bytes->len));
        g_autofree guint8 *exact_copy = g_memdup2(bytes->data, size);

        LLVMFuzzerTestOneInput(exact_copy, size);
    }
    return 0;
}
#endif

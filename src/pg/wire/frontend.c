#include "pg/wire/frontend.h"

constexpr int PROTOCOL_MAJOR = 3;
constexpr int SPECIAL_MAJOR = 1234;

enum {
    SPECIAL_CANCEL = 5678,
    SPECIAL_TLS = 5679,
    SPECIAL_GSS = 5680,
};

bool frontend_read_startup(const Message *message, Startup *startup)
{
    Reader reader = reader_from_message(message);
    guint64 major = reader_read_unsigned(&reader, 2);
    int minor = (int)reader_read_unsigned(&reader, 2);

    *startup = (Startup){.kind = STARTUP_SESSION, .minor_version = minor, .parameters = reader};
    if (major == PROTOCOL_MAJOR) {
        while (*reader_read_string(&reader))
            reader_read_string(&reader);
    } else if (major == SPECIAL_MAJOR && minor == SPECIAL_CANCEL) {
        startup->kind = STARTUP_CANCEL;
        startup->pid = reader_read_unsigned(&reader, 4);
        startup->cancel_key = reader_read_unsigned(&reader, 4);
    } else if (major == SPECIAL_MAJOR && (minor == SPECIAL_TLS || minor == SPECIAL_GSS)) {
        startup->kind = STARTUP_ENCRYPTION;
    } else {
        return false;
    }
    return reader_is_done(&reader);
}

IntegerList integer_list_read(Reader *reader, guint element_size)
{
    guint count = reader_read_unsigned(reader, 2);
    const guint8 *bytes = reader_read_bytes(reader, (gsize)count * element_size);

    return (IntegerList){bytes, bytes ? count : 0, element_size};
}

guint32 integer_list_get(IntegerList list, guint index)
{
    if (index >= list.count)
        return 0;
    return reader_read_unsigned(&(Reader){list.bytes + index * list.element_size, list.element_size, false},
                                list.element_size);
}

bool format_is_binary(IntegerList formats, guint index)
{
    return integer_list_get(formats, formats.count == 1 ? 0 : index) == 1;
}

static void read_values(Reader *reader, Command *command)
{
    command->formats = integer_list_read(reader, 2);
    command->value_count = reader_read_unsigned(reader, 2);
    command->values = *reader;
    for (guint i = 0; i < command->value_count && !reader->has_failed; i++)
        reader_read_datum(reader);
}

static bool read_target(Reader *reader, Command *command)
{
    guint64 kind = reader_read_unsigned(reader, 1);

    *(kind == 'S' ? &command->statement : &command->portal) = reader_read_string(reader);
    return kind == 'S' || kind == 'P';
}

bool frontend_read_command(const Message *message, Command *command)
{
    Reader reader = reader_from_message(message);

    *command = (Command){0};
    switch (message->type) {
    case 'Q':
        command->sql = reader_read_string(&reader);
        break;
    case 'P':
        command->statement = reader_read_string(&reader);
        command->sql = reader_read_string(&reader);
        command->types = integer_list_read(&reader, 4);
        break;
    case 'B':
        command->portal = reader_read_string(&reader);
        command->statement = reader_read_string(&reader);
        read_values(&reader, command);
        command->result_formats = integer_list_read(&reader, 2);
        break;
    case 'D':
    case 'C':
        return read_target(&reader, command) && reader_is_done(&reader);
    case 'E':
        command->portal = reader_read_string(&reader);
        reader_read_unsigned(&reader, 4);
        break;
    case 'F':
        reader_read_unsigned(&reader, 4);
        read_values(&reader, command);
        reader_read_unsigned(&reader, 2);
        break;
    case 'f':
        reader_read_string(&reader);
        break;
    case 'd':
        return true;
    case 'c':
    case 'H':
    case 'S':
    case 'X':
        break;
    default:
        return false;
    }
    return reader_is_done(&reader);
}

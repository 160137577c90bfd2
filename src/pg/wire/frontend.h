/* Decodes the messages that a client sends. The results point into the message. */
#pragma once

#include "pg/wire/message.h"

typedef enum : uint8_t {
    STARTUP_SESSION,
    STARTUP_ENCRYPTION, /* SSLRequest or GSSENCRequest */
    STARTUP_CANCEL,
} StartupKind;

typedef struct {
    StartupKind kind;
    int minor_version;
    Reader parameters; /* pairs of name and value, ended by an empty name */
    guint32 pid;       /* this and the next: CancelRequest only */
    guint32 cancel_key;
} Startup;

/* Returns false if the packet is malformed, or its major protocol version is not 3. */
[[nodiscard]] bool frontend_read_startup(const Message *message, Startup *startup);

/* An array of big-endian integers: type OIDs or format codes. */
typedef struct {
    const guint8 *bytes;
    guint count;
    guint element_size; /* in bytes */
} IntegerList;

/* Reads a 16-bit count and that many elements. */
IntegerList integer_list_read(Reader *reader, guint element_size);
guint32 integer_list_get(IntegerList list, guint index); /* returns 0 past the end */

/* Returns true if the value at `index` is in binary format. A single format code applies to all values. */
bool format_is_binary(IntegerList formats, guint index);

/* A decoded message. Members that its type does not have are zero. */
typedef struct {
    const char *sql;       /* Query, Parse */
    const char *statement; /* Parse, Bind; Describe and Close */
    const char *portal;    /* Bind, Execute; Describe and Close */
    IntegerList types;     /* Parse */
    IntegerList formats;   /* this and the rest: Bind */
    guint value_count;
    Reader values;
    IntegerList result_formats;
} Command;

/* Returns false if the message is malformed, or its type is not valid after the login. */
[[nodiscard]] bool frontend_read_command(const Message *message, Command *command);

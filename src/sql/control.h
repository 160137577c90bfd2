/* Determines from a statement's text what it does to its transaction and session. */
#pragma once

#include <glib.h>

typedef enum {
    ISOLATION_UNSPECIFIED,
    ISOLATION_READ_COMMITTED,
    ISOLATION_REPEATABLE_READ,
    ISOLATION_SERIALIZABLE,
    ISOLATION_UNKNOWN, /* set in a way that the text does not show */
} Isolation;

typedef enum {
    CONTROL_NONE, /* a query or a utility statement: it takes a snapshot */
    CONTROL_BEGIN,
    CONTROL_COMMIT,
    CONTROL_ROLLBACK,
    CONTROL_ROLLBACK_TO,
    CONTROL_SET_CONSTRAINTS,
    CONTROL_LOCK,
    CONTROL_SESSION, /* SET, SHOW, SAVEPOINT and others that touch no table */
} ControlKind;

/* A statement's effect on transaction control and on the session's settings. */
typedef struct {
    ControlKind kind;
    Isolation isolation;
    bool sets_default_isolation; /* `isolation` is for later transactions */
    bool resets_settings;
    int timeout_ms; /* the lock, statement or transaction timeout that it sets; 0 for none */
} Control;

/* `tokens` are from sql_tokenize(). */
Control control_read(const GArray *tokens);

/* Updates `control` with the settings that `tokens`, a function body or DO block, assigns. */
void control_read_settings(Control *control, const GArray *tokens);

/* Parses "read committed", "repeatable-read", "SERIALIZABLE" and similar forms. Returns ISOLATION_UNKNOWN
 * for any other text. */
Isolation isolation_parse(const char *name);
const char *isolation_get_name(Isolation isolation);

/* Returns `sql` with the isolation level that it specifies, if any, replaced. The caller owns it. */
[[nodiscard]] char *isolation_replace(const char *sql, Isolation isolation);

/* Returns the milliseconds of a setting's value such as "2s". */
int control_parse_duration(const char *value);

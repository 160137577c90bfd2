/* Controls which PG* environment variables affect a connection.
 *
 * libpq reads the variables itself, in whichever thread connects, and no connection parameter overrides
 * PGSERVICE, PGTZ, PGDATESTYLE or PGGEQO. So a command that must ignore them removes them from the process
 * environment once, at start-up, and gives them back to the user's programs that it starts. The credential
 * variables stay, and are overridden for each connection that must not use them. */
#pragma once

#include <glib.h>

typedef enum : guint8 {
    VARIABLES_NONE,
    VARIABLES_CREDENTIALS, /* user, password, TLS and timeout; not the server, database or session settings */
    VARIABLES_ALL,         /* as in psql */
} VariablePolicy;

/* Removes the variables that select a server or change session settings from the process environment. Call
 * it before starting any thread, and before connecting with a policy other than VARIABLES_ALL. The process
 * cannot connect with VARIABLES_ALL afterwards. */
void pg_environment_isolate(void);

/* Returns true if the process environment is in the state that `policy` requires. */
bool pg_environment_supports(VariablePolicy policy);

/* Returns the environment for a user's program: the process environment, plus the variables that
 * pg_environment_isolate() removed. The caller owns it. */
[[nodiscard]] GStrv pg_environment_get_original(void);

/* Returns `conninfo` with libpq's default for each parameter that would otherwise come from a variable.
 * `conninfo` must not name a service. The caller owns the result. */
[[nodiscard]] char *pg_environment_override_variables(const char *conninfo);

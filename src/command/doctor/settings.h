/* The server's lock-related settings, at every level at which they are set. */
#pragma once

#include "pg/connection/monitor_connection.h"

typedef struct {
    const char *name;
    const char *value;    /* as written, with its unit; nullptr if an override of this connection hides it */
    const char *role;     /* nullptr for all roles */
    const char *database; /* nullptr for all databases */
    bool is_override;     /* by ALTER ROLE or ALTER DATABASE */
    bool is_from_command_line; /* takes precedence over ALTER SYSTEM */
} Setting;

typedef struct {
    GArray *entries; /* Setting; for each name, the server-wide value precedes its overrides */
    const PGresult *databases_without_override; /* of idle_in_transaction_session_timeout */
    const PGresult *application_roles; /* columns: role, a database that it may connect to; by role */
    const PGresult *deadlocks; /* columns: database, deadlock count, commit count, time of the last reset */
    GPtrArray *results;        /* PGresult, which the strings point into */
} Settings;

/* Returns nullptr and sets `error` on failure. The caller owns the result. */
[[nodiscard]] Settings *settings_read(MonitorConnection *connection, GError **error);
void settings_free(Settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_free)

/* Returns the value of `name` in the sessions of the role and database of `scope`, or nullptr if it is
 * unknown. */
const char *settings_get_effective_value(const Settings *settings, const char *name, const Setting *scope);

/* Returns true if `role` is an application role: one that can log in but cannot run a migration or
 * maintenance. data/live/settings.sql has the criteria. */
bool settings_is_application_role(const Settings *settings, const char *role);

/* Returns the setting that determines `name` in the sessions that `scope` applies to, or nullptr if this
 * server has no such setting. `settings` owns it. */
const Setting *settings_find_effective(const Settings *settings, const char *name, const Setting *scope);

/* Parses the value of a time setting whose base unit is milliseconds, as the server does. Returns -1 if
 * `value` is nullptr or invalid. */
double setting_parse_seconds(const char *value);

/* Parses the value of a Boolean setting, as the server does. nullptr counts as off. */
bool setting_is_on(const char *value);

/* Returns the ALTER statement that sets `value` at the level of `setting`. The caller owns the string. */
[[nodiscard]] char *setting_build_statement(const Setting *setting, const char *value);

/* psql's connection flags, which `locks`, `metrics` and `doctor` share. */
#pragma once

#include "command/common/command.h"
#include "pg/connection/monitor_connection.h"

void connection_parameters_clear(ConnectionParameters *parameters);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ConnectionParameters, connection_parameters_clear)

/* As command_parse(), for a command without operands. Adds the connection flags to `entries`, and stores
 * their values in `parameters`. */
[[nodiscard]] bool connection_flags_parse(const char *name, const GOptionEntry *entries,
                                          ConnectionParameters *parameters, GStrv *arguments, GError **error);

/* Connects, and prompts on the terminal if a password is needed. Returns nullptr on failure. The caller owns
 * the result, and `parameters` must outlive it. */
[[nodiscard]] MonitorConnection *connection_flags_connect(ConnectionParameters *parameters, GError **error);

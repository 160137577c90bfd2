/* The settings that a backend reports with ParameterStatus, and the values that its client last received. */
#pragma once

#include "pg/wire/message.h"

typedef struct ServerParameters ServerParameters;

[[nodiscard]] ServerParameters *server_parameters_new(void);
void server_parameters_free(ServerParameters *parameters);

/* Stores copies of `name` and `value`. */
void server_parameters_set(ServerParameters *parameters, const char *name, const char *value);

/* Returns the backend's current value, or "" if it has reported none. Valid until the next update. */
const char *server_parameters_get(const ServerParameters *parameters, const char *name);

/* Appends a ParameterStatus to `out` for each value that has changed since the previous call. */
void server_parameters_report_changes(ServerParameters *parameters, GByteArray *out);

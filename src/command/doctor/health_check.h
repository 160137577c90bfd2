/* The results of the checks that `doctor` runs. */
#pragma once

#include <glib.h>

/* In ascending order of severity. */
typedef enum : guint8 {
    HEALTH_OK,
    HEALTH_NOTE,    /* could be improved, or may be intentional */
    HEALTH_UNKNOWN, /* hidden from the connected role */
    HEALTH_WARNING,
} HealthStatus;

/* Owns its strings, except `check`. */
typedef struct {
    const char *check; /* static: a setting's name, "deadlocks" or "old_transactions" */
    HealthStatus status;
    char *summary;
    char *value;     /* of a setting, or nullptr */
    char *role;      /* the role that the result applies to, or nullptr */
    char *database;  /* the database that the result applies to, or nullptr */
    char *rationale; /* nullptr if there is nothing to explain */
    GPtrArray *fix;  /* SQL statements, SQL comments, or a pgtangle command */
} HealthCheckResult;

/* Returns an empty array of HealthCheckResult, which the caller owns. */
[[nodiscard]] GPtrArray *health_results_new(void);

/* Appends a result and returns it; the caller must set its summary. `rationale_name` is a section of
 * data/live/doctor.txt, which is filled with `values`, or nullptr for no rationale. */
HealthCheckResult *health_results_add(GPtrArray *results, const char *check, HealthStatus status,
                                      const char *rationale_name, const char *const *values);

HealthStatus health_results_get_worst_status(const GPtrArray *results);
const char *health_status_get_name(HealthStatus status);

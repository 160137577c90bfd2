/* Resolves relation OIDs and index names to table names by querying a server. */
#pragma once

#include "pg/connection/monitor_connection.h"

typedef struct RelationNames RelationNames;

/* `connection` must outlive the result. Returns nullptr and sets `error` if the first query fails. */
[[nodiscard]] RelationNames *relation_names_new(MonitorConnection *connection, GError **error);
void relation_names_free(RelationNames *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RelationNames, relation_names_free)

/* These return nullptr if the name is unknown or `names` is nullptr. `names` owns the result. An OID from
 * another database is not resolved, because it may identify a different table in this one. */
const char *relation_names_find_by_oid(RelationNames *names, guint32 relation, guint32 database);
const char *relation_names_find_by_index(RelationNames *names, const char *index);

/* Returns why names may be missing although the server has them, or nullptr. */
const char *relation_names_get_error(const RelationNames *names);

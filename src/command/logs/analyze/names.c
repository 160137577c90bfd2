#include "command/logs/analyze/names.h"

#include "sql/quote.h"

constexpr int MAX_NAMES = 10000;

/* Returns the unqualified name, as a CONTEXT line has it, so that both count as one table. An index yields
 * its table. */
#define TABLE_QUERY                                                                                          \
    "SELECT coalesce(t.relname, c.relname) FROM pg_catalog.pg_class c"                                       \
    " LEFT JOIN pg_catalog.pg_index i ON i.indexrelid = c.oid"                                               \
    " LEFT JOIN pg_catalog.pg_class t ON t.oid = i.indrelid WHERE %s GROUP BY 1"

struct RelationNames {
    MonitorConnection *connection;
    guint32 database;
    GHashTable *by_condition;
    char *error_message;
    bool has_failed;
};

RelationNames *relation_names_new(MonitorConnection *connection, GError **error)
{
    g_autoptr(GPtrArray) results = monitor_connection_query(
        connection, "SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()", error);

    if (!results)
        return nullptr;

    RelationNames *names = g_new(RelationNames, 1);
    *names = (RelationNames){.connection = connection,
                             .database = (guint32)query_get_int(results->pdata[0], 0, 0),
                             .by_condition = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return names;
}

void relation_names_free(RelationNames *names)
{
    g_hash_table_unref(names->by_condition);
    g_free(names->error_message);
    g_free(names);
}

static const char *look_up_name(RelationNames *names, const char *condition)
{
    gpointer name = nullptr;

    if (g_hash_table_lookup_extended(names->by_condition, condition, nullptr, &name) || names->has_failed ||
        g_hash_table_size(names->by_condition) >= MAX_NAMES)
        return name;

    g_autofree char *sql = g_strdup_printf(TABLE_QUERY, condition);
    g_autoptr(GError) error = nullptr;
    g_autoptr(GPtrArray) results = monitor_connection_query(names->connection, sql, &error);
    if (!results) {
        g_free(names->error_message);
        names->error_message =
            g_strdup_printf("-d: %.*s", (int)strcspn(error->message, "\n"), error->message);
        names->has_failed = true;
    } else if (PQntuples(results->pdata[0]) == 1) {
        name = g_strdup(query_get_text(results->pdata[0], 0, 0));
    }
    g_hash_table_insert(names->by_condition, g_strdup(condition), name);
    return name;
}

const char *relation_names_find_by_oid(RelationNames *names, guint32 relation, guint32 database)
{
    if (!names)
        return nullptr;
    if (database && database != names->database) {
        if (!names->error_message)
            names->error_message =
                g_strdup_printf("-d connects to database %u, so relations of database %u are shown "
                                "as OIDs; SELECT oid, datname FROM pg_database lists the databases' names",
                                names->database, database);
        return nullptr;
    }

    g_autofree char *condition = g_strdup_printf("c.oid = '%u'", relation);
    return look_up_name(names, condition);
}

const char *relation_names_find_by_index(RelationNames *names, const char *index)
{
    if (!names || !g_utf8_validate(index, -1, nullptr))
        return nullptr;

    g_autofree char *literal = sql_quote_literal(index);
    g_autofree char *condition = g_strconcat("c.relname = ", literal, nullptr);
    return look_up_name(names, condition);
}

const char *relation_names_get_error(const RelationNames *names)
{
    return names ? names->error_message : nullptr;
}

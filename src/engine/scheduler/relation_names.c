#include "engine/scheduler/relation_names.h"

static void add_if_unnamed(const Trace *trace, GHashTable *relations, guint32 relation)
{
    if (relation != 0 && !trace_get_relation_name(trace, relation))
        g_hash_table_add(relations, GUINT_TO_POINTER(relation));
}

static GHashTable *find_unnamed_relations(const Trace *trace)
{
    GHashTable *relations = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->operations->len; i++)
        add_if_unnamed(trace, relations, ((const Operation *)trace->operations->pdata[i])->relation);
    for (guint i = 0; i < trace->steps->len; i++) {
        const GPtrArray *waits = ((const Step *)trace->steps->pdata[i])->waits;

        for (guint j = 0; waits && j < waits->len; j++)
            add_if_unnamed(trace, relations, ((const LockWait *)waits->pdata[j])->relation);
    }
    return relations;
}

bool relation_names_complete(Sandbox *sandbox, Trace *trace, GError **error)
{
    g_autoptr(GHashTable) relations = find_unnamed_relations(trace);
    g_autoptr(GString) sql =
        g_string_new("SELECT c.oid, coalesce(pg_catalog.pg_partition_root(t.oid), t.oid)::regclass "
                     "FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_index ON indexrelid = c.oid, "
                     "coalesce(indrelid, c.oid) t (oid) WHERE c.oid IN (0");
    GHashTableIter iterator;
    gpointer relation = nullptr;

    if (g_hash_table_size(relations) == 0)
        return true;
    for (g_hash_table_iter_init(&iterator, relations); g_hash_table_iter_next(&iterator, &relation, nullptr);)
        g_string_append_printf(sql, ", '%u'", GPOINTER_TO_UINT(relation));
    if (!session_run(sandbox->control, g_string_append_c(sql, ')')->str, sandbox->options.deadline, error))
        return false;

    const PGresult *names = session_get_result(sandbox->control);

    for (int row = 0; row < PQntuples(names); row++)
        g_hash_table_insert(trace->relation_names, GUINT_TO_POINTER(query_get_int(names, row, 0)),
                            g_string_chunk_insert(trace->strings, PQgetvalue(names, row, 1)));
    return true;
}

#include "engine/proxy/binary_literal.h"

#include "sql/quote.h"

char *binary_literal_fetch(Session *session, gint64 deadline, Datum value, guint32 type)
{
    g_assert(value.bytes && !session_is_busy(session));
    if (!session_send_binary_parameter(session, "SELECT pg_catalog.concat($1), pg_catalog.pg_typeof($1)",
                                       type, (const char *)value.bytes, (int)value.length, nullptr) ||
        !session_wait_for_response(session, deadline, nullptr))
        return nullptr;

    const PGresult *result = session_get_result(session);

    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        return nullptr;

    g_autofree char *literal = sql_quote_literal(PQgetvalue(result, 0, 0));

    return g_strconcat(literal, "::", PQgetvalue(result, 0, 1), nullptr);
}

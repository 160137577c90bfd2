#include "identity_statement.h"

#include <libpq-events.h>
#include <stdint.h>

#include "commit_status.h"
#include "result.h"

/* A connection's state is a set of these flags, which is stored in place of its instance data's pointer. */
enum : uintptr_t {
    IS_DIRECT = 1, /* no pooler can move the connection to another session */
    IS_DISABLED = 2,
    HAS_STATEMENT = 4,
    HAS_CLUSTER_STATEMENT = 8,
};

static const char statement_name[] = "pgtangle_identity";
static const char cluster_statement_name[] = "pgtangle_cluster_identity";

static int handle_event(PGEventId id, void *event, [[maybe_unused]] void *data)
{
    if (id == PGEVT_CONNRESET)
        PQsetInstanceData(((PGEventConnReset *)event)->conn, handle_event, nullptr);
    return true;
}

static uintptr_t get_flags(const PGconn *conn)
{
    return (uintptr_t)PQinstanceData(conn, handle_event);
}

static void add_flag(PGconn *conn, uintptr_t flag)
{
    PQregisterEventProc(conn, handle_event, "pgtangle", nullptr); /* a repetition has no effect */
    PQsetInstanceData(conn, handle_event, (void *)(get_flags(conn) | flag));
}

static uintptr_t get_statement_flag(const char *name)
{
    return name == statement_name ? HAS_STATEMENT : HAS_CLUSTER_STATEMENT;
}

int pgt_build_identity_requests(const PGconn *conn, bool includes_cluster, bool can_restart,
                                Request requests[static MAX_IDENTITY_REQUESTS])
{
    const char *sql = pgt_get_identity_sql(includes_cluster);
    const char *name = includes_cluster ? cluster_statement_name : statement_name;
    uintptr_t flags = get_flags(conn);
    int count = 0;

    if (!can_restart || (flags & (IS_DIRECT | IS_DISABLED)) != IS_DIRECT) {
        requests[0] = (Request){.sql = sql, .is_simple = true};
        return 1;
    }
    if (!(flags & get_statement_flag(name)))
        requests[count++] = (Request){.sql = sql, .statement_name = name};
    requests[count++] = (Request){.statement_name = name};
    return count;
}

bool pgt_update_identity_statement(PGconn *conn, const Request *requests, int count)
{
    const PGresult *result = requests->result;

    if (pgt_has_sqlstate(result, SQLSTATE_UNDEFINED_STATEMENT) ||
        pgt_has_sqlstate(result, SQLSTATE_DUPLICATE_STATEMENT)) {
        add_flag(conn, IS_DISABLED);
        return true;
    }
    if (count > 1 && pgt_is_success(result))
        add_flag(conn, get_statement_flag(requests->statement_name));
    /* A pooler makes up the process id that it reports at login. */
    else if (!get_flags(conn) && PQntuples(result) == 1)
        add_flag(conn,
                 pgt_parse_identity(result).backend_pid == PQbackendPID(conn) ? IS_DIRECT : IS_DISABLED);
    return false;
}

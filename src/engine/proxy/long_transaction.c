#include "engine/proxy/long_transaction.h"

#include "base/hash.h"
#include "base/text.h"
#include "engine/trace/held_locks.h"
#include "sql/normalize.h"

constexpr int MIN_IDLE_TIME_US = G_USEC_PER_SEC / 4;
constexpr int MAX_LISTED_LOCKS = 4;
constexpr int MAX_SQL_COLUMNS = 70;

/* Returns the locks that the backend `pid` holds now, or nullptr if it holds no notable one. */
static char *format_held_locks(const Trace *trace, int pid)
{
    g_autoptr(HeldLocks) held_locks = held_locks_new(trace);
    const GPtrArray *locks = held_locks_get_all(held_locks);
    g_autoptr(GString) text = g_string_new(nullptr);
    int lock_count = 0;

    for (guint i = 0; i < locks->len; i++) {
        const Operation *lock = locks->pdata[i];

        if (lock->step->pid != pid || !lock_is_reportable(lock) ||
            lock->lock.released.position != MOMENT_NEVER.position || ++lock_count > MAX_LISTED_LOCKS)
            continue;

        g_autofree char *object = lock_format_object(trace, lock);
        const char *mode = lock_get_mode_name(lock);

        g_string_append_printf(text, "%s%s%s%s", lock_count > 1 ? ", " : "", object, mode ? " " : "",
                               mode ? mode : "");
    }
    if (lock_count > MAX_LISTED_LOCKS)
        g_string_append_printf(text, " and %d more", lock_count - MAX_LISTED_LOCKS);
    return lock_count > 0 ? text_to_single_line(text->str, 0) : nullptr;
}

void long_transaction_check(ClientConnection *client, const Step *next_step, Sandbox *sandbox, Trace *trace)
{
    const ConnectionState *connection = client_get_connection_state(client);
    const GPtrArray *steps = connection->steps;
    gint64 idle_time_us = client_get_idle_time_us(client);

    if (idle_time_us < MIN_IDLE_TIME_US || connection->block != BLOCK_OPEN || steps->len < 2 ||
        trace->coverage_gaps & GAP_INFERRED_REQUEST)
        return;

    g_autofree char *locks = format_held_locks(trace, connection->pid);

    if (!locks)
        return;

    const Step *previous_step = steps->pdata[steps->len - 2];
    g_autofree char *previous_fingerprint = sql_normalize(previous_step->sql);
    g_autofree char *previous_sql = text_to_single_line(previous_step->sql, MAX_SQL_COLUMNS);
    g_autofree char *message = g_strdup_printf(
        "%s spent %.1f s outside the database in the middle of a transaction, after %s; meanwhile it held "
        "%s. Other transactions that need these locks wait just as long: do the slow work before or after "
        "the transaction",
        scenario_get_actor_name(sandbox->options.scenario, next_step->actor),
        (double)idle_time_us / G_USEC_PER_SEC, previous_sql, locks);

    trace_add_note(trace, "long_transaction",
                   hash_text(client_get_portal(client)->prepared->identity, previous_fingerprint), message);
}

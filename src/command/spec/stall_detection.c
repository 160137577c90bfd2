#include "command/spec/stall_detection.h"

#include "command/common/stall.h"
#include "pg/connection/canceller.h"

/* A backend that has been signalled appears blocked until the kernel schedules it. */
constexpr gint64 SIGNAL_DELIVERY_TIMEOUT_US = 250 * G_TIME_SPAN_MILLISECOND;

/* A step may have locked a catalog that the observer needs, so the observer's timeouts are short. */
static bool open_observer(SpecRunner *runner)
{
    if (runner->observer)
        return true;

    g_autoptr(PGconn) observer =
        connection_open(runner->options->conninfo, (const char *[]){"connect_timeout", "2", nullptr},
                        runner->options->variables);

    if (!query_run(observer, nullptr, "SET lock_timeout = '100ms'") || !waits_prepare(observer, nullptr))
        return false;
    runner->observer = g_steal_pointer(&observer);
    return true;
}

/* Returns true also if the query fails. */
static bool functions_mention_timeouts(PGconn *observer)
{
    g_autoptr(PGresult) functions =
        query_fetch_rows(observer,
                         "SELECT FROM pg_catalog.pg_proc WHERE oid >= 16384 AND "
                         "concat(prosrc, ' ', proconfig) ~* '\\m" TIMEOUT_SETTING_PATTERN "'",
                         nullptr);

    return !functions || PQntuples(functions) > 0;
}

/* Takes one sample. Returns a Wait for each connection if it shows a stall, otherwise nullptr. */
static Wait *sample_stall(SpecRunner *runner)
{
    int connection_count = runner->session_count + 1;
    g_autofree Wait *waits = g_new0(Wait, connection_count);
    g_autofree BackendActivity *activities = g_new(BackendActivity, connection_count);

    for (int i = 0; i < connection_count; i++) {
        const SpecConnection *connection = &runner->connections[i];

        waits[i].pid = connection->pid;
        activities[i] = (BackendActivity){.is_busy = spec_connection_is_busy(connection),
                                          .has_timeout = (connection->timeout_hints & HINT_TIMEOUT) != 0};
    }
    if (!waits_read(runner->observer, waits, connection_count, nullptr) ||
        !stall_detect(waits, activities, connection_count))
        return nullptr;
    return g_steal_pointer(&waits);
}

/* As sample_stall(), but requires two samples with no response from any connection between them. */
static Wait *confirm_stall(SpecRunner *runner)
{
    if (runner->server_has_timeouts || !open_observer(runner))
        return nullptr;

    gint64 timeout_us = spec_runner_get_query_timeout(runner) * G_TIME_SPAN_SECOND;
    G_GNUC_UNUSED g_autoptr(Canceller) canceller =
        canceller_start(runner->observer, g_get_monotonic_time() + timeout_us);
    g_autofree Wait *first_sample = sample_stall(runner);
    gint64 delay_us = runner->timeout_hints & HINT_SIGNAL ? SIGNAL_DELIVERY_TIMEOUT_US : 0;

    if (!first_sample || functions_mention_timeouts(runner->observer) ||
        spec_runner_poll(runner, g_get_monotonic_time() + delay_us))
        return nullptr;
    return sample_stall(runner);
}

char *spec_find_stall_blocker(SpecRunner *runner, const SpecConnection *connection)
{
    g_autofree Wait *waits = confirm_stall(runner);

    if (!waits)
        return nullptr;

    int blocker = stall_find_backend(waits, runner->session_count + 1,
                                     waits[connection - runner->connections].blockers[0]);
    if (blocker < 0)
        return g_strdup("a prepared transaction");
    if (blocker == runner->session_count)
        return g_strdup("the connection that ran the setup");
    return g_strconcat("session ", runner->connections[blocker].name, nullptr);
}

bool spec_is_idle_or_stalled(SpecRunner *runner)
{
    bool has_busy_session = false;

    for (int i = 0; i < runner->session_count; i++)
        has_busy_session |= spec_connection_is_busy(&runner->connections[i]);

    g_autofree Wait *waits = has_busy_session ? confirm_stall(runner) : nullptr;
    return !has_busy_session || waits;
}

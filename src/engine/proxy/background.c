#include "engine/proxy/background.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine/scheduler/runner.h"
#include "pg/connection/deadline.h"

constexpr int MAX_SQL_COLUMNS = 80;

/* A poller with a shorter period would keep the first request from ending. */
constexpr gint64 STARTUP_OBSERVATION_US = 120'000;

/* Follows the warm-up run, so that most late work (statements that a request causes after its run) is known
 * before it can change a run of the search. */
constexpr gint64 WARM_UP_OBSERVATION_US = 1'100'000;

/* Bounds the period of a poller that sends nothing at startup. */
constexpr gint64 MAX_PERIOD_US = 6 * G_TIME_SPAN_SECOND;
constexpr gint64 MARGIN_US = G_USEC_PER_SEC / 4;

/* A background statement that is a step of this many consecutive runs is one that requests send or need. */
constexpr int MAX_MISATTRIBUTED_RUNS = 8;

/* Bit flags. */
typedef enum : guint16 {
    SENT_AT_STARTUP = 1 << 0,
    SENT_IN_THIS_RUN = 1 << 1,
    SENT_IN_LAST_RUN = 1 << 2,  /* and in no earlier one */
    NOT_REPEATED = 1 << 3,      /* the repetition of such a run lacked it, for the second time */
    SENT_BETWEEN_RUNS = 1 << 4, /* since the last call of classify_statements() */
    FROM_REQUEST = 1 << 5,
    FROM_SERVICE = 1 << 6,
    FROM_BOTH = 1 << 7,      /* it is scheduled like a request's */
    IS_UNSCHEDULED = 1 << 8, /* it is late work that has not yet followed a response within a run */
    MAY_FILL_CACHE = 1 << 9, /* a repetition has lacked it once */
} StatementFlag;

typedef struct {
    guint16 flags;       /* StatementFlag */
    gint64 max_delay_us; /* bounds the time from a request to its first arrival that was not expected */
    gint64 arrival_time; /* the latest between runs */
    char *sql;           /* nullptr unless it has arrived between runs */
} ServiceStatement;

struct Background {
    GHashTable *statements; /* identity -> ServiceStatement */
    gint64 max_delay_us;
    gint64 late_work_timeout_us;
    gint64 service_start_time;
    gint64 first_run_time; /* the start of the earliest run that may have late work outstanding; or 0 */
    gint64 run_start_time;
    gint64 required_observation_us; /* a poller with a longer period cannot appear in two consecutive runs */
    gint64 longest_observation_us;
    int misattributed_run_count;
    int revision;
    bool has_new_cache_statement; /* since the search was last repeated */
    bool has_background_statements;
    bool has_observed_warm_up;
};

static void free_statement(gpointer statement)
{
    g_free(((ServiceStatement *)statement)->sql);
    g_free(statement);
}

Background *background_new(gint64 max_delay_us)
{
    return g_memdup2(&(Background){g_hash_table_new_full(nullptr, nullptr, nullptr, free_statement),
                                   .max_delay_us = max_delay_us},
                     sizeof(Background));
}

void background_free(Background *background)
{
    g_hash_table_unref(background->statements);
    g_free(background);
}

gint64 background_get_late_work_timeout(const Background *background)
{
    return background->late_work_timeout_us;
}

int background_get_revision(const Background *background)
{
    return background->revision;
}

static ServiceStatement *get_statement(Background *background, gpointer key)
{
    if (!g_hash_table_contains(background->statements, key))
        g_hash_table_insert(background->statements, key, g_new0(ServiceStatement, 1));
    return g_hash_table_lookup(background->statements, key);
}

/* Returns a statement that has one of `flags` and is not the service's own, or nullptr. */
static const ServiceStatement *find_statement(const Background *background, guint16 flags)
{
    g_autoptr(GList) statements = g_hash_table_get_values(background->statements);

    for (const GList *node = statements; node; node = node->next) {
        const ServiceStatement *statement = node->data;

        if (statement->flags & flags && !(statement->flags & FROM_SERVICE))
            return statement;
    }
    return nullptr;
}

static void mark_as_background(Background *background, ServiceStatement *statement)
{
    statement->flags |= FROM_SERVICE;
    background->has_background_statements = true;
}

/* Adds `flag` to the statements that the proxy has served outside a run. One that the service also sent
 * before any request is its own. */
static void record_arrivals(Background *background, Proxy *proxy, StatementFlag flag)
{
    g_autoptr(GHashTable) arrivals = proxy_take_unscheduled_statements(proxy);
    g_autoptr(GList) keys = g_hash_table_get_keys(arrivals);

    for (const GList *node = keys; node; node = node->next) {
        ServiceStatement *statement = get_statement(background, node->data);

        if (statement->flags & SENT_AT_STARTUP)
            mark_as_background(background, statement);
        statement->arrival_time = g_get_monotonic_time();
        if (!(statement->flags & (SENT_BETWEEN_RUNS | NOT_REPEATED)))
            statement->max_delay_us = statement->arrival_time - background->first_run_time;
        statement->flags |= flag;
        g_free(statement->sql);
        statement->sql = g_strdup(g_hash_table_lookup(arrivals, node->data));
    }
}

static bool serve_statements(Background *background, Proxy *proxy, gint64 duration_us, StatementFlag flag,
                             GError **error)
{
    gint64 end_time = g_get_monotonic_time() + duration_us;
    gint64 deadline = proxy_get_pool(proxy)->options->deadline;

    do {
        if (!proxy_poll_unscheduled(proxy, MIN(end_time, deadline), error))
            return false;
        record_arrivals(background, proxy, flag);
    } while (g_get_monotonic_time() < MIN(end_time, deadline));
    return end_time <= deadline || duration_us == 0 ||
           error_set(error, TANGLE_ERROR_TIMEOUT, "raise --timeout",
                     "timed out after %g s (--timeout) while waiting for the service's late or periodic work",
                     deadline_get_timeout_flag());
}

bool background_observe_startup(Background *background, Proxy *proxy, gint64 start_time, GError **error)
{
    g_autoptr(GHashTable) arrivals = proxy_take_unscheduled_statements(proxy);
    g_autoptr(GList) keys = g_hash_table_get_keys(arrivals);

    for (const GList *node = keys; node; node = node->next)
        get_statement(background, node->data)->flags |= SENT_AT_STARTUP;
    background->service_start_time = start_time;
    background->first_run_time = 0;
    for (int i = 0; i < 2 && background->longest_observation_us == 0; i++) {
        guint statement_count = g_hash_table_size(background->statements);

        if (!serve_statements(background, proxy, STARTUP_OBSERVATION_US, SENT_AT_STARTUP, error))
            return false;
        if (g_hash_table_size(background->statements) == statement_count)
            break;
    }
    background->longest_observation_us = MAX(background->longest_observation_us, STARTUP_OBSERVATION_US);
    return true;
}

static bool fail_unscheduled(const ServiceStatement *statement, GError **error)
{
    g_autofree char *excerpt = text_to_single_line(statement->sql, MAX_SQL_COLUMNS);

    g_set_error(error, RUN_ERROR, RUN_ERROR_INCOMPLETE,
                "the service sent a statement while no request was in progress, and did not repeat it: %s\n"
                "HINT: if a request causes it, raise --late-work; otherwise turn off rare background work",
                excerpt);
    return false;
}

static bool needs_classification(const ServiceStatement *statement)
{
    return statement->flags & (SENT_BETWEEN_RUNS | NOT_REPEATED) && !(statement->flags & FROM_SERVICE);
}

/* A statement's first arrival bounds both its delay after a request and its period. So it is periodic if it
 * still arrives after that delay has passed since the last run. */
static bool find_periodic_statements(Background *background, Proxy *proxy, gint64 run_end_time,
                                     GError **error)
{
    g_autoptr(GList) statements = g_hash_table_get_values(background->statements);
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    gint64 delay_us = 0;

    for (const GList *node = statements; node; node = node->next) {
        if (!needs_classification(node->data))
            continue;
        g_ptr_array_add(candidates, node->data);
        delay_us = MAX(delay_us, ((const ServiceStatement *)node->data)->max_delay_us);
    }

    gint64 drained_time = run_end_time + delay_us + MARGIN_US;
    gint64 period_us =
        MIN(background->first_run_time + delay_us - background->service_start_time, MAX_PERIOD_US);

    if (!serve_statements(background, proxy, MAX(drained_time + period_us - g_get_monotonic_time(), 0),
                          SENT_BETWEEN_RUNS, error))
        return false;
    for (guint i = 0; i < candidates->len; i++) {
        if (((const ServiceStatement *)candidates->pdata[i])->arrival_time > drained_time)
            mark_as_background(background, candidates->pdata[i]);
    }
    return true;
}

/* The last run is the likeliest cause of late work. If that estimate has proved too low, the bound is used.
 */
static gint64 estimate_delay(const Background *background, const ServiceStatement *statement,
                             gint64 old_timeout_us)
{
    return old_timeout_us == 0 && statement->flags & SENT_BETWEEN_RUNS
               ? statement->arrival_time - background->run_start_time
               : MAX(statement->max_delay_us, 2 * old_timeout_us);
}

/* Serves the service's statements for `duration_us`, and then classifies those that arrived between runs or
 * were not repeated. Each one that is not periodic is late work. */
static bool classify_statements(Background *background, Proxy *proxy, gint64 duration_us, GError **error)
{
    gint64 run_end_time = g_get_monotonic_time();

    if (!serve_statements(background, proxy, duration_us, SENT_BETWEEN_RUNS, error))
        return false;
    if (!find_statement(background, SENT_BETWEEN_RUNS | NOT_REPEATED))
        return true;
    if (!find_periodic_statements(background, proxy, run_end_time, error))
        return false;

    g_autoptr(GList) statements = g_hash_table_get_values(background->statements);
    const ServiceStatement *unscheduled = find_statement(background, SENT_BETWEEN_RUNS);
    gint64 old_timeout_us = background->late_work_timeout_us;

    for (const GList *node = statements; node; node = node->next) {
        ServiceStatement *statement = node->data;
        gint64 delay_us =
            MIN(estimate_delay(background, statement, old_timeout_us), background->max_delay_us);

        if (!needs_classification(statement))
            continue;
        if (delay_us > 0)
            background->late_work_timeout_us = MAX(background->late_work_timeout_us, delay_us + MARGIN_US);
        statement->flags |= statement->flags & SENT_BETWEEN_RUNS ? IS_UNSCHEDULED : FROM_REQUEST;
        statement->flags &= ~(SENT_BETWEEN_RUNS | NOT_REPEATED);
    }
    background->first_run_time = 0;
    background->revision += background->late_work_timeout_us > old_timeout_us;
    return background->late_work_timeout_us > old_timeout_us || !unscheduled ||
           fail_unscheduled(unscheduled, error);
}

bool background_observe(Background *background, Proxy *proxy, GError **error)
{
    gint64 duration_us = background->required_observation_us > background->longest_observation_us
                             ? MIN(background->required_observation_us * 3 / 2, MAX_PERIOD_US)
                             : 0;

    if (!background->has_observed_warm_up)
        duration_us = MAX(duration_us, MIN(WARM_UP_OBSERVATION_US, background->max_delay_us));
    background->has_observed_warm_up = true;
    background->longest_observation_us = MAX(background->longest_observation_us, duration_us);
    return classify_statements(background, proxy, duration_us, error);
}

bool background_observe_end(Background *background, Proxy *proxy, GError **error)
{
    int old_revision = background->revision;
    gint64 duration_us = background->max_delay_us > 0 ? background->max_delay_us + MARGIN_US : 0;

    /* Late work of one schedule that arrives in another run looks like a cache fill, but a cache fill does
     * not recur. */
    if (background->has_new_cache_statement) {
        background->has_new_cache_statement = false;
        background->revision++;
        return true;
    }
    if (!classify_statements(background, proxy, duration_us, error))
        return false;

    const ServiceStatement *unscheduled = find_statement(background, IS_UNSCHEDULED);

    return !unscheduled || background->revision > old_revision || fail_unscheduled(unscheduled, error);
}

void background_begin_run(Background *background, Trace *trace)
{
    g_autoptr(GList) statements = g_hash_table_get_values(background->statements);

    for (const GList *node = statements; node; node = node->next)
        ((ServiceStatement *)node->data)->flags &= ~SENT_IN_THIS_RUN;
    background->run_start_time = g_get_monotonic_time();
    if (!background->first_run_time)
        background->first_run_time = background->run_start_time;
    trace->coverage_gaps |= background->has_background_statements ? GAP_BACKGROUND : 0;
}

static bool is_from_service(guint16 flags)
{
    return (flags & (FROM_SERVICE | FROM_BOTH)) == FROM_SERVICE;
}

bool background_contains(const Background *background, guint64 identity)
{
    const ServiceStatement *statement = g_hash_table_lookup(background->statements, HASH_KEY(identity));

    return statement && is_from_service(statement->flags);
}

void background_add_step(Background *background, guint64 identity, bool follows_response)
{
    ServiceStatement *statement = get_statement(background, HASH_KEY(identity));

    if (!(statement->flags & SENT_IN_LAST_RUN))
        statement->max_delay_us = g_get_monotonic_time() - background->first_run_time;
    statement->flags |= SENT_IN_THIS_RUN;
    statement->flags &= follows_response ? ~IS_UNSCHEDULED : G_MAXUINT16;
    if (follows_response && statement->flags & SENT_AT_STARTUP)
        mark_as_background(background, statement);
}

/* Returns true if the statement requires another run. */
static bool verify_statement(Background *background, ServiceStatement *statement)
{
    guint16 runs = statement->flags & (SENT_IN_THIS_RUN | SENT_IN_LAST_RUN);

    if (!runs || statement->flags & (FROM_REQUEST | FROM_SERVICE))
        return false;
    statement->flags &= ~SENT_IN_LAST_RUN;
    if (runs != SENT_IN_LAST_RUN) {
        statement->flags |= runs == SENT_IN_THIS_RUN ? SENT_IN_LAST_RUN : FROM_REQUEST;
    } else if (statement->flags & SENT_AT_STARTUP) {
        mark_as_background(background, statement);
    } else {
        background->has_new_cache_statement |= !(statement->flags & MAY_FILL_CACHE);
        statement->flags |= statement->flags & MAY_FILL_CACHE ? NOT_REPEATED : MAY_FILL_CACHE;
    }
    return !(statement->flags & FROM_REQUEST);
}

bool background_end_run(Background *background, GError **error)
{
    g_autoptr(GList) statements = g_hash_table_get_values(background->statements);
    bool is_misattributed = false;
    bool is_unverified = false;

    for (const GList *node = statements; node; node = node->next) {
        ServiceStatement *statement = node->data;

        if (statement->flags & SENT_IN_THIS_RUN && is_from_service(statement->flags)) {
            is_misattributed = true;
            statement->flags |=
                background->misattributed_run_count + 1 >= MAX_MISATTRIBUTED_RUNS ? FROM_BOTH : 0;
        }
        is_unverified |= verify_statement(background, statement);
    }
    background->misattributed_run_count = is_misattributed ? background->misattributed_run_count + 1 : 0;
    if (is_unverified)
        background->required_observation_us =
            MIN(2 * (g_get_monotonic_time() - background->run_start_time), MAX_PERIOD_US);
    if (is_misattributed || is_unverified)
        g_set_error_literal(error, RUN_ERROR, RUN_ERROR_RESCHEDULE,
                            "a step may be a background statement of the service");
    return !is_misattributed && !is_unverified;
}

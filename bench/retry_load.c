/* The clients of bench/retry.py: retry_load CONNINFO WORKLOAD POLICY CLIENTS ROWS SECONDS
 *
 * The baseline policies are plain libpq loops, so the comparison includes libpgtangle's overhead. */
#include <pgtangle.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    const char *name;
    int attempts;
    int backoff_us; /* the initial backoff, doubled after each conflict up to a second */
    bool has_jitter;
    bool uses_advisory_lock; /* retries hold an advisory lock, taken before BEGIN */
} Policy;

static const Policy baseline_policies[] = {
    {.name = "immediate", .attempts = 3},
    {.name = "backoff", .attempts = 3, .backoff_us = 100000},
    {.name = "jitter", .attempts = 50, .backoff_us = 1000, .has_jitter = true},
    {.name = "queue", .attempts = 50, .uses_advisory_lock = true},
};

typedef struct {
    pthread_t thread;
    PGconn *conn;
    const char *workload;
    const Policy *policy; /* NULL for libpgtangle */
    int row_count;
    double end_time;
    unsigned seed;
    char from[16], to[16];
    char sqlstate[6];
    long commits, abandoned, attempts, deadlocks;
    double max_seconds;
} Client;

static double get_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static bool execute_statement(Client *client, PgtangleTx *tx, const char *sql, int count,
                              const char *const *values)
{
    if (tx)
        return pgtangle_exec(tx, sql, count, values) >= 0;
    PGresult *result = count ? PQexecParams(client->conn, sql, count, nullptr, values, nullptr, nullptr, 0)
                             : PQexec(client->conn, sql);
    bool is_success = PQresultStatus(result) != PGRES_FATAL_ERROR;
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

    if (!is_success)
        snprintf(client->sqlstate, sizeof client->sqlstate, "%s", sqlstate ? sqlstate : "");
    PQclear(result);
    return is_success;
}

static bool has_workload(const Client *client, const char *workload)
{
    return strcmp(client->workload, workload) == 0;
}

static bool is_serializable(const Client *client)
{
    return has_workload(client, "read_all") || has_workload(client, "read_two");
}

/* "read_all" and "read_two" then write one row; "transfer" writes two, and "ordered" locks them first. */
static PgtangleDecision run_workload(PgtangleTx *tx, void *data)
{
    static const PgtangleTable accounts = {.name = "accounts", .key = {"id"}};
    static const char credit_sql[] = "UPDATE accounts SET balance = balance + $2 WHERE id = $1";
    Client *client = data;
    bool is_success;

    if (has_workload(client, "read_all")) {
        is_success = execute_statement(client, tx, "SELECT sum(balance) FROM accounts", 0, nullptr);
    } else if (has_workload(client, "read_two")) {
        is_success = execute_statement(client, tx, "SELECT sum(balance) FROM accounts WHERE id IN ($1, $2)",
                                       PGTANGLE_VALUES(client->from, client->to));
    } else {
        if (has_workload(client, "ordered"))
            pgtangle_lock_rows(tx, &accounts, PGTANGLE_FOR_NO_KEY_UPDATE,
                               PGTANGLE_VALUES(client->from, client->to));
        is_success = execute_statement(client, tx, credit_sql, PGTANGLE_VALUES(client->from, "-1"));
    }
    is_success = is_success && execute_statement(client, tx, credit_sql, PGTANGLE_VALUES(client->to, "1"));
    return is_success ? PGTANGLE_COMMIT : PGTANGLE_ROLLBACK;
}

static void count_attempt(Client *client, const char *sqlstate)
{
    client->attempts++;
    client->deadlocks += strcmp(sqlstate, "40P01") == 0;
    if (*sqlstate && !pgtangle_is_retryable(sqlstate)) {
        fprintf(stderr, "retry_load: unexpected error %s\n", sqlstate);
        exit(1);
    }
}

static bool run_baseline(Client *client)
{
    const Policy *policy = client->policy;
    const char *begin = is_serializable(client) ? "BEGIN ISOLATION LEVEL SERIALIZABLE" : "BEGIN";
    bool is_committed = false;
    int attempt = 0;

    for (; !is_committed && attempt < policy->attempts; attempt++) {
        if (attempt == 1 && policy->uses_advisory_lock)
            execute_statement(client, nullptr, "SELECT pg_advisory_lock(1)", 0, nullptr);
        if (attempt > 0 && policy->backoff_us) {
            long backoff_us = MIN((long)policy->backoff_us << MIN(attempt - 1, 20), 1000000);

            usleep(policy->has_jitter ? rand_r(&client->seed) % backoff_us : backoff_us);
        }
        is_committed = execute_statement(client, nullptr, begin, 0, nullptr) &&
                       run_workload(nullptr, client) == PGTANGLE_COMMIT &&
                       execute_statement(client, nullptr, "COMMIT", 0, nullptr);
        count_attempt(client, is_committed ? "" : client->sqlstate);
        if (PQtransactionStatus(client->conn) != PQTRANS_IDLE)
            execute_statement(client, nullptr, "ROLLBACK", 0, nullptr);
    }
    if (attempt > 1 && policy->uses_advisory_lock)
        execute_statement(client, nullptr, "SELECT pg_advisory_unlock(1)", 0, nullptr);
    return is_committed;
}

static void on_attempt(const PgtangleResult *attempt, void *client)
{
    count_attempt(client, attempt->outcome == PGTANGLE_PAST_DEADLINE ? "" : attempt->sqlstate);
}

static bool run_library(Client *client)
{
    PgtangleOptions options = {
        .isolation = is_serializable(client) ? PGTANGLE_SERIALIZABLE : PGTANGLE_READ_COMMITTED,
        .on_attempt = on_attempt,
        .hook_data = client,
    };

    return pgtangle_run(client->conn, &options, run_workload, client).outcome == PGTANGLE_COMMITTED;
}

static void *run_client(void *data)
{
    Client *client = data;

    for (double start; (start = get_time()) < client->end_time;) {
        int from = rand_r(&client->seed) % client->row_count;
        int to = (from + 1 + rand_r(&client->seed) % (client->row_count - 1)) % client->row_count;

        snprintf(client->from, sizeof client->from, "%d", from);
        snprintf(client->to, sizeof client->to, "%d", to);
        if (client->policy ? run_baseline(client) : run_library(client))
            client->commits++;
        else
            client->abandoned++;
        double elapsed_seconds = get_time() - start;
        client->max_seconds = MAX(client->max_seconds, elapsed_seconds);
    }
    return nullptr;
}

int main(int argc, char **argv)
{
    if (argc != 7) {
        fprintf(stderr, "usage: retry_load CONNINFO WORKLOAD POLICY CLIENTS ROWS SECONDS\n");
        return 2;
    }
    int count = (int)strtol(argv[4], nullptr, 10);
    Client *clients = calloc(count, sizeof *clients);
    Client totals = {.workload = argv[2], .row_count = (int)strtol(argv[5], nullptr, 10)};

    for (size_t i = 0; i < sizeof baseline_policies / sizeof *baseline_policies; i++)
        if (strcmp(baseline_policies[i].name, argv[3]) == 0)
            totals.policy = &baseline_policies[i];
    for (int i = 0; i < count; i++) {
        clients[i] = totals;
        clients[i].seed = (i + 1) * 2654435761U;
        clients[i].conn = PQconnectdb(argv[1]);
        if (PQstatus(clients[i].conn) != CONNECTION_OK) {
            fprintf(stderr, "retry_load: %s", PQerrorMessage(clients[i].conn));
            exit(2);
        }
    }
    double end_time = get_time() + strtod(argv[6], nullptr);
    for (int i = 0; i < count; i++) {
        clients[i].end_time = end_time;
        pthread_create(&clients[i].thread, nullptr, run_client, &clients[i]);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(clients[i].thread, nullptr);
        PQfinish(clients[i].conn);
        totals.commits += clients[i].commits;
        totals.abandoned += clients[i].abandoned;
        totals.attempts += clients[i].attempts;
        totals.deadlocks += clients[i].deadlocks;
        totals.max_seconds = MAX(totals.max_seconds, clients[i].max_seconds);
    }
    printf("{\"commits\": %ld, \"abandoned\": %ld, \"attempts\": %ld, \"deadlocks\": %ld, \"max_seconds\": "
           "%f}\n",
           totals.commits, totals.abandoned, totals.attempts, totals.deadlocks, totals.max_seconds);
    free(clients);
    return 0;
}

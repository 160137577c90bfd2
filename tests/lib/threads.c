/* Threads that share options and counters, for ThreadSanitizer. One transaction is much slower than the rest,
 * so it can commit only by holding the retry lock while new transactions wait for it, and another is
 * cancelled at its deadline. */
#include <pgtangle.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int FAST_THREAD_COUNT = 4;

/* The retry lock is acquired after 2 conflicts. */
static PgtangleOptions options = {.max_backoff_ms = 2, .turn_after = 2};
static atomic_bool is_slow_transaction_done;

static PgtangleDecision increment_counter(PgtangleTx *tx, void *sleep_sql)
{
    if (sleep_sql)
        pgtangle_exec(tx, sleep_sql, 0, nullptr);
    pgtangle_exec(tx, "UPDATE counter SET n = n + 1", 0, nullptr);
    return PGTANGLE_COMMIT;
}

static void *run_fast_transactions(void *unused)
{
    PGconn *conn = PQconnectdb("");

    while (!is_slow_transaction_done &&
           pgtangle_run(conn, &options, increment_counter, nullptr).outcome == PGTANGLE_COMMITTED)
        free(pgtangle_prometheus(1, &options.counters));
    PQfinish(conn);
    return unused;
}

int main(void)
{
    PGconn *conn = PQconnectdb("");
    pthread_t threads[FAST_THREAD_COUNT];

    options.counters = pgtangle_counters_new("threads");
    for (int i = 0; i < FAST_THREAD_COUNT; i++)
        pthread_create(&threads[i], nullptr, run_fast_transactions, nullptr);

    PgtangleOptions short_timeout = options;
    short_timeout.timeout_ms = 300;
    PgtangleResult cancelled = pgtangle_run(conn, &short_timeout, increment_counter, "SELECT pg_sleep(60)");
    PgtangleResult slow = pgtangle_run(conn, &options, increment_counter, "SELECT pg_sleep(0.05)");
    is_slow_transaction_done = true;
    for (int i = 0; i < FAST_THREAD_COUNT; i++)
        pthread_join(threads[i], nullptr);

    PgtangleStats stats = pgtangle_counters_read(options.counters);
    printf("%s %s %lu %lu\n", pgtangle_outcome_name(cancelled.outcome), pgtangle_outcome_name(slow.outcome),
           (unsigned long)stats.outcomes[PGTANGLE_COMMITTED], (unsigned long)stats.transactions);
    pgtangle_counters_free(options.counters);
    PQfinish(conn);
    return 0;
}

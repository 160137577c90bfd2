/* libpgtangle: PostgreSQL transactions that are retried correctly. The manual is docs/library.md.
 *
 * Any number of threads may call the library, each on its own connection; they may share options and
 * counters. Callbacks run on the caller's thread and must return: no exceptions, no longjmp.
 */
#ifndef PGTANGLE_H
#define PGTANGLE_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stdint.h>

/* Expands to the `count, values` arguments that the functions below take: PGTANGLE_VALUES(name, "42"). */
#ifdef __cplusplus
#include <initializer_list>
#define PGTANGLE_VALUES(...)                                                                                 \
    static_cast<int>(sizeof(pgtangle_sized<const char *>({__VA_ARGS__}))),                                   \
        std::initializer_list<const char *>{__VA_ARGS__}.begin()
template <typename T, unsigned N> char (&pgtangle_sized(const T (&)[N]))[N];
extern "C" {
#else
#define PGTANGLE_VALUES(...)                                                                                 \
    (int)(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *)), ((const char *[]){__VA_ARGS__})
#endif

#pragma GCC visibility push(default)
#define PGTANGLE_MUST_CHECK __attribute__((warn_unused_result))

/* Results */

typedef enum {
    PGTANGLE_FAILED,        /* not committed: an error that is not retryable */
    PGTANGLE_COMMITTED,     /* exactly once */
    PGTANGLE_ROLLED_BACK,   /* not committed: the callback returned PGTANGLE_ROLLBACK */
    PGTANGLE_EXHAUSTED,     /* not committed: max_attempts attempts failed */
    PGTANGLE_PAST_DEADLINE, /* not committed: timeout_ms expired */
    PGTANGLE_UNKNOWN,       /* may have committed: check for its writes before a rerun */
} PgtangleOutcome;
#define PGTANGLE_OUTCOME_COUNT 6

typedef struct {
    PgtangleOutcome outcome;
    int attempts;
    double seconds;      /* from the start, waits included */
    char sqlstate[6];    /* this and the next two describe the last attempt's error, or are empty */
    char constraint[64]; /* the violated constraint, where the server names one */
    char message[512];
} PgtangleResult;

/* Returns a static string: "committed", "rolled_back", "past_deadline" and so on. */
const char *pgtangle_outcome_name(PgtangleOutcome outcome);

/* Options. A zero field selects its default, and a NULL pointer selects all defaults. */

typedef enum {
    PGTANGLE_SERIALIZABLE,
    PGTANGLE_REPEATABLE_READ,
    PGTANGLE_READ_COMMITTED,
} PgtangleIsolation;

typedef struct PgtangleCounters PgtangleCounters;

typedef struct {
    PgtangleIsolation isolation;
    bool read_only;

    int timeout_ms;              /* for all attempts, waits and statements; default 30,000 */
    int max_attempts;            /* default 100 */
    int backoff_ms;              /* initial backoff, which grows with conflicts and contention; default 1 */
    int max_backoff_ms;          /* default 100, and 500 after 7 conflicts */
    bool retry_unique_violation; /* retry 23505 too */
    bool reconnect;              /* reset a lost connection and retry; its session state is lost */

    /* A "turn" is the retry lock: an advisory lock that serializes transactions that keep failing. */
    int turn_after;        /* conflicts before acquiring the lock; default 7; or PGTANGLE_NEVER */
    const char *turn_name; /* transactions with one name and database share a lock; default "" */
    bool always_yield;     /* wait for the lock's holder in any process; costs a round trip */

    PgtangleCounters *counters;
    /* Called after every attempt, with that attempt's outcome. It must not use the connection. */
    void (*on_attempt)(const PgtangleResult *attempt, void *hook_data);
    void *hook_data;
} PgtangleOptions;
#define PGTANGLE_NEVER INT32_MAX

/* Transactions */

typedef struct PgtangleTx PgtangleTx; /* one attempt; valid until the callback returns */

typedef enum {
    PGTANGLE_ROLLBACK,
    PGTANGLE_COMMIT,
} PgtangleDecision;

/* The callback. It may run many times, so it must read everything that its decision depends on, and defer
 * side effects with pgtangle_after_commit. If a statement has failed, the return value is ignored. */
typedef PgtangleDecision PgtangleBody(PgtangleTx *tx, void *data);

/* Runs `body` as a transaction on an idle connection, and leaves the connection idle or broken. */
PGTANGLE_MUST_CHECK PgtangleResult pgtangle_run(PGconn *conn, const PgtangleOptions *options,
                                                PgtangleBody *body, void *data);

/* Runs one statement with $1, $2... bound to `values`; a NULL value is SQL NULL. The attempt owns the result.
 * Returns NULL on failure. Later statements then fail without being sent, except for a ROLLBACK TO that can
 * recover from the error. */
const PGresult *pgtangle_query(PgtangleTx *tx, const char *sql, int count, const char *const *values);

/* Like pgtangle_query, but returns the number of rows affected, or -1 on failure. */
int64_t pgtangle_exec(PgtangleTx *tx, const char *sql, int count, const char *const *values);

/* Returns the connection for direct libpq calls, such as a prepared statement or COPY. Returns NULL, which
 * libpq treats as a failed connection, if BEGIN has failed. timeout_ms cannot interrupt direct calls. */
PGconn *pgtangle_connection(PgtangleTx *tx);

/* Takes ownership of the result of a direct call, and fails the attempt if it is an error. Returns as
 * pgtangle_query does. */
const PGresult *pgtangle_adopt(PgtangleTx *tx, PGresult *result);

/* Returns the SQLSTATE with which the attempt has failed, or "". */
const char *pgtangle_sqlstate(const PgtangleTx *tx);

/* Calls `action` once if this attempt commits, in registration order, before pgtangle_run returns. A ROLLBACK
 * TO an earlier savepoint discards it. `release`, unless NULL, is called for every outcome. */
void pgtangle_after_commit(PgtangleTx *tx, void (*action)(void *data), void *data,
                           void (*release)(void *data));

/* Locks. All last until the transaction ends. */

#define PGTANGLE_MAX_KEY_COLUMNS 8

/* Names as stored in the catalog, without quotes. */
typedef struct {
    const char *schema; /* NULL: by search_path */
    const char *name;
    const char *key[PGTANGLE_MAX_KEY_COLUMNS];
} PgtangleTable;

typedef enum {
    PGTANGLE_FOR_NO_KEY_UPDATE, /* to update the rows */
    PGTANGLE_FOR_UPDATE,        /* to delete them or change a key */
    PGTANGLE_FOR_SHARE,
    PGTANGLE_FOR_KEY_SHARE,
} PgtangleRowLock;

/* Locks rows in key order. `values` holds the keys consecutively, with one value for each key column. Returns
 * the number of rows locked, or -1 on failure. */
int64_t pgtangle_lock_rows(PgtangleTx *tx, const PgtangleTable *table, PgtangleRowLock mode, int count,
                           const char *const *values);

/* Acquires pg_advisory_xact_lock(hashtext(name)) for each name, in hash order. Later statements see the
 * previous holder's writes. At SERIALIZABLE, a call after another statement makes the callback run again,
 * with the locks held. Returns false on failure, and always at REPEATABLE READ. */
bool pgtangle_lock_names(PgtangleTx *tx, int count, const char *const *names);

/* Chunked updates */

typedef struct {
    PgtangleTable table; /* its key columns are NOT NULL, indexed, and not changed by `set` */
    const char *set;     /* SQL: "price = price * $1" */
    const char *where;   /* SQL, or NULL for all rows */
    int count;           /* of the values for $1, $2... in both */
    const char *const *values;
    int chunk_rows;           /* default 1,000 */
    const char *const *after; /* start after this key: one value for each key column, as from on_chunk */
    /* Called after each chunk has committed, with the total so far. False stops the update. */
    bool (*on_chunk)(int64_t rows, const char *const *last_key, void *hook_data);
    void *hook_data;
} PgtangleUpdate;

/* Updates in key order, each chunk as one pgtangle_run with `options`. Returns the last chunk's result:
 * PGTANGLE_COMMITTED only if the update is complete, PGTANGLE_ROLLED_BACK if on_chunk stopped it. Earlier
 * chunks stay committed, and `rows`, unless NULL, receives the number of rows that they updated. After
 * PGTANGLE_UNKNOWN or a crash, one chunk may have committed without a call of on_chunk: to resume from those,
 * use pgtangle_run_update_job. */
PGTANGLE_MUST_CHECK PgtangleResult pgtangle_update_in_chunks(PGconn *conn, const PgtangleOptions *options,
                                                             const PgtangleUpdate *update, int64_t *rows);

/* Like pgtangle_update_in_chunks, but each chunk also stores its last key under `job_name`, in the same
 * transaction. After any outcome or a crash, the same call resumes without repeating a chunk; once the job is
 * complete, it updates nothing. `rows` and on_chunk get the total of all calls. The progress is in the table
 * pgtangle_update_jobs in the schema of the updated table, which is created if it is missing. */
PGTANGLE_MUST_CHECK PgtangleResult pgtangle_run_update_job(PGconn *conn, const PgtangleOptions *options,
                                                           const PgtangleUpdate *update, const char *job_name,
                                                           int64_t *rows);

/* The retry policy alone, for callers that send BEGIN and COMMIT themselves. pgtangle_run is this loop:
 *
 *     PgtangleRetry *retry = pgtangle_retry_start(conn, &options);
 *     do
 *         outcome = attempt(conn, &sqlstate);
 *     while (pgtangle_retry_again(retry, outcome, sqlstate));
 *     result = pgtangle_retry_finish(retry);
 */

typedef struct PgtangleRetry PgtangleRetry;

/* Returns true for 40001 and 40P01, after which the whole transaction should run again. Accepts NULL. */
bool pgtangle_is_retryable(const char *sqlstate);

/* Call it before the first BEGIN, and end with pgtangle_retry_finish. Copies the options. Returns NULL if out
 * of memory. */
PGTANGLE_MUST_CHECK PgtangleRetry *pgtangle_retry_start(PGconn *conn, const PgtangleOptions *options);

/* Reports how an attempt ended: committed, rolled back, failed with `sqlstate`, or unknown. Report
 * PGTANGLE_UNKNOWN if COMMIT got no response, or failed after a write to a foreign table. Rolls back an open
 * transaction. Returns true, after the backoff, if another attempt should run. */
PGTANGLE_MUST_CHECK bool pgtangle_retry_again(PgtangleRetry *retry, PgtangleOutcome outcome,
                                              const char *sqlstate);

/* Releases the retry lock, updates the counters, frees `retry` and returns the final result. */
PgtangleResult pgtangle_retry_finish(PgtangleRetry *retry);

/* Counters */

typedef struct {
    uint64_t transactions;
    uint64_t outcomes[PGTANGLE_OUTCOME_COUNT]; /* by PgtangleOutcome */
    uint64_t attempts;
    uint64_t serialization_failures;                           /* attempts that ended in 40001 */
    uint64_t deadlocks;                                        /* attempts that ended in 40P01 */
    uint64_t turns;                                            /* transactions that acquired the retry lock */
    int most_attempts;                                         /* maximum for one transaction */
    double p50_seconds, p90_seconds, p99_seconds, max_seconds; /* of whole transactions; within 2% */
} PgtangleStats;

/* Copies `name`, in UTF-8, as the `name` label. Returns NULL if out of memory. */
PGTANGLE_MUST_CHECK PgtangleCounters *pgtangle_counters_new(const char *name);
void pgtangle_counters_free(PgtangleCounters *counters);

/* Returns a consistent copy of the counters. */
PgtangleStats pgtangle_counters_read(PgtangleCounters *counters);

/* Returns Prometheus text for `count` counters with distinct names, or NULL if out of memory. The caller
 * frees it with free(). */
PGTANGLE_MUST_CHECK char *pgtangle_prometheus(int count, PgtangleCounters *const *counters);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

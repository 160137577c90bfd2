/* A server's backends and contended locks at one point in time. The snapshot owns everything that it points
 * to. Times are seconds since 1970 on the server's clock, or 0 if absent or hidden. */
#pragma once

#include <libpq-fe.h>

#include "waitgraph/wait_graph.h"

typedef struct LockRequest LockRequest;

/* A session with its parallel workers, a background process, or a prepared transaction. */
typedef struct Backend {
    int pid;                 /* 0 for a prepared transaction */
    guint index;             /* in the snapshot's backends */
    const char *gid;         /* of a prepared transaction */
    const char *virtual_xid; /* set for every backend that has a lock request */
    const char *user;
    const char *application;
    const char *database;
    const char *xmin;
    bool has_xid;

    bool is_activity_hidden; /* the connected role lacks the privilege to read the pg_stat_activity columns
                                below */
    const char *type;
    const char *client;
    const char *state;
    const char *wait_event;
    const char *raw_query; /* may contain passwords: display it only through backend_format_query() */
    double start_time;
    double transaction_start_time;
    double state_change_time;

    struct Backend *leader; /* of a parallel worker, whose lock requests are reassigned to it */
    int worker_count;
    GPtrArray *waits;              /* LockRequest; more than one only with parallel workers */
    const LockRequest *tuple_lock; /* held while it waits for the transaction that locked the row */
} Backend;

typedef struct Lock {
    WaitKind kind;
    const char *type; /* pg_locks.locktype, or "safe snapshot" */
    const char *transaction;
    guint32 database, relation, page, tuple, class_id, object_id, object_sub_id;
    const char *name;   /* of the relation or object; nullptr if it is in another database */
    GPtrArray *holders; /* LockRequest */
    GPtrArray *queue;   /* LockRequest, in the order in which the server will grant them */

    const struct Lock *table; /* of a tuple lock: the relation lock on its table, or nullptr */
} Lock;

/* One row of pg_locks: a backend holds, or waits for, a lock in one mode. */
struct LockRequest {
    Backend *backend;
    Lock *lock;
    LockMode mode;
    int pid; /* of the backend or of its parallel worker */
    bool is_granted;
    double wait_start_time; /* 0 if granted */
    guint position;         /* index in the lock's queue */
    guint same_mode_count;  /* consecutive waits in the same mode that follow it in the queue */
};

/* What the monitoring session read besides backends and locks. */
typedef struct {
    double now;
    const char *role;
    const char *database;
    guint32 database_oid;
    int max_query_bytes;       /* pg_stat_activity truncates queries to this length */
    const PGresult *deadlocks; /* columns: database name, deadlock count */
} SnapshotInfo;

typedef struct Snapshot Snapshot;

/* Copies `info`. Pass the results that it points into to snapshot_take_results(). */
[[nodiscard]] Snapshot *snapshot_new(const SnapshotInfo *info);
void snapshot_free(Snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_free)

const SnapshotInfo *snapshot_get_info(const Snapshot *snapshot);

/* Returns the Backends. Only the code that reads the snapshot may change this array, or the next. */
GPtrArray *snapshot_get_backends(const Snapshot *snapshot);

/* Returns the Locks that have a waiter, the tuple locks, and the locks on their tables. */
GPtrArray *snapshot_get_locks(const Snapshot *snapshot);

/* Returns the number of sessions whose activity the connected role may not see. */
int snapshot_get_hidden_session_count(const Snapshot *snapshot);
void snapshot_count_hidden_session(Snapshot *snapshot);

/* Takes ownership of `results`, an array of the PGresults that the snapshot's strings point into. */
void snapshot_take_results(Snapshot *snapshot, GPtrArray *results);

/* Adds a backend with only its pid set. The snapshot owns it. */
Backend *snapshot_add_backend(Snapshot *snapshot, int pid);

/* Adds a lock without requests. The snapshot owns it; `type` must outlive the snapshot. */
Lock *snapshot_add_lock(Snapshot *snapshot, const char *type);

/* Appends a copy of `request` to the holders or the queue of `request.lock`. */
void lock_add_request(LockRequest request);

/* Returns nullptr if the snapshot has no backend with this pid. */
Backend *snapshot_find_backend(const Snapshot *snapshot, int pid);

/* Returns the seconds from `time` to the snapshot, or -1 if `time` is 0. */
double snapshot_get_age_seconds(const Snapshot *snapshot, double time);

/* These index a lock's holders, followed by its queue, as one list. */
guint lock_count_requests(const Lock *lock);
LockRequest *lock_get_request(const Lock *lock, guint index);

/* Returns true if the requests belong to different backends and their modes conflict. */
bool lock_requests_conflict(const LockRequest *wait, const LockRequest *other);

/* Returns true if `requests`, an array of LockRequest, has one that belongs to `backend`. */
bool lock_requests_include_backend(const GPtrArray *requests, const Backend *backend);

/* Appends the requests that block `wait`, one for each backend, until `blockers` has `limit` elements:
 * holders first, then the queue from its head. Returns false if more remain. */
bool lock_request_list_blockers(const LockRequest *wait, guint limit, GPtrArray *blockers);

bool backend_is_idle_in_transaction(const Backend *backend);

/* Returns true if the backend is running a CONCURRENTLY schema change, such as CREATE INDEX CONCURRENTLY.
 * Such a command commits in several steps, so interrupting it leaves its work incomplete. */
bool backend_is_running_concurrent_ddl(const Backend *backend);

/* Returns the backend's statement for display, or nullptr if it has none or it is hidden. Values are masked
 * unless `show_values` is set; passwords are always removed. The caller owns the string. */
[[nodiscard]] char *backend_format_query(const Backend *backend, bool show_values);

/* Returns the GRANT that lets the snapshot's role see hidden sessions. The caller owns the string. */
[[nodiscard]] char *snapshot_build_grant_statement(const Snapshot *snapshot);

/* The wait-for graph. A schedule search, a log and a live server all fill the same structure; whatever a
 * source cannot determine stays nullptr or unknown. The graph owns its nodes, its edges and their strings. */
#pragma once

#include <glib.h>

#include "waitgraph/lock_mode.h"

typedef enum {
    WAIT_ON_OTHER,
    WAIT_ON_TRANSACTION, /* a row or a unique key that another transaction holds */
    WAIT_ON_TUPLE,       /* the tuple lock, which orders the waiters for one row */
    WAIT_ON_RELATION,
    WAIT_ON_ADVISORY,
    WAIT_ON_VIRTUAL_TRANSACTION, /* as CREATE INDEX CONCURRENTLY waits for older transactions */
} WaitKind;

typedef enum {
    TRISTATE_UNKNOWN,
    TRISTATE_NO,
    TRISTATE_YES,
} Tristate;

typedef struct {
    int pid;
    char *name;       /* displayed instead of the pid, or nullptr */
    char *query;      /* its current statement */
    char *location;   /* of that statement, as "file:line" */
    GPtrArray *edges; /* WaitEdge: its own waits */
} WaitNode;

typedef struct {
    WaitNode *waiter;
    WaitNode *holder;
    WaitKind kind;
    LockMode mode;        /* the mode requested from the lock manager */
    RowLockMode row_mode; /* the stronger of the requested and the held row lock, if they were observed */
    char *relation;       /* the table */
    char *index;          /* the index that has the awaited key, if the table is unknown */
    char *object;         /* the row ("id=1", or a tuple's address), or the advisory key */
    char *address;        /* the row's ctid, such as "(0,3)", if `object` is its key */
    char *context;        /* the server's CONTEXT for the wait, in English */
    char *via; /* the indirect source of the request: "foreign key NAME", "trigger NAME" or "function NAME" */

    char *acquired_by;               /* the holder's statement that acquired the lock */
    char *acquired_location;         /* its location, as "file:line" */
    char *acquired_via;              /* like `via`, for that statement */
    Tristate is_acquired_by_current; /* that statement is the one in which the holder now waits */
    Tristate waiter_holds_weaker;    /* the waiter already has a weaker lock on the same object */
    Tristate is_only_queued;         /* the holder does not have the lock, but is ahead in its queue */
    Tristate is_new_row;             /* the holder inserted the row, and has not committed it */
    bool is_acquisition_inferred;    /* the acquiring statement was inferred from SQL text */
} WaitEdge;

typedef struct {
    GPtrArray *nodes; /* WaitNode, in the order added */
    GHashTable *by_pid;
} WaitGraph;

[[nodiscard]] WaitGraph *wait_graph_new(void);
void wait_graph_free(WaitGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WaitGraph, wait_graph_free)

/* Returns the node for `pid`, adding it if necessary. */
WaitNode *wait_graph_ensure_node(WaitGraph *graph, int pid);

/* Adds an edge, and its nodes if necessary. The caller fills in the other members; the graph frees their
 * strings with g_free(). */
WaitEdge *wait_graph_add_edge(WaitGraph *graph, int waiter_pid, int holder_pid);

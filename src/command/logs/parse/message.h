/* Parses the server's messages about locks, in any language. */
#pragma once

#include "command/logs/parse/entry.h"
#include "command/logs/parse/message_catalog.h"
#include "waitgraph/wait_graph.h"

/* A lock as the log describes it. */
typedef struct {
    WaitKind kind;
    LockMode mode;
    guint32 numbers[4]; /* in the order of the English message */
    guint64 identity;   /* a hash of `kind` and `numbers` */
    char name[64]; /* a relation's name if the text has one, or the description of a WAIT_ON_OTHER lock */
} LoggedLock;

typedef struct {
    int pid;
    int holder; /* the pid of the first holder listed, or 0 */
    LoggedLock lock;
    double duration_ms; /* so far; 0 in a deadlock's DETAIL */
} LoggedWait;

/* Returns a kind from MESSAGE_DEADLOCK to MESSAGE_OTHER_WAIT, or MESSAGE_NONE. For a lock wait message it
 * also fills *wait. */
MessageKind message_classify(const LogEntry *entry, LoggedWait *wait);

/* Parses the next "Process 1 waits for ...; blocked by process 2." and advances `text` past it. Returns
 * false if there is no valid one. */
bool message_consume_wait(Slice *text, LoggedWait *wait);

/* Returns true if `text` has a lock mode among numbers, as lock messages do in every language. */
bool message_resembles_wait(Slice text);

/* Returns true if the fixed text of the message is not UTF-8, so that no translation can match it. */
bool message_has_invalid_utf8(const LogEntry *entry);

typedef struct {
    char *english;  /* the awaited tuple and the innermost statement, in the server's English wording */
    char *relation; /* that row's table, or an index */
    char *address;  /* that row's ctid, such as "(0,3)" */
    char *function; /* the innermost PL/pgSQL function */
} LoggedContext;

/* Parses a CONTEXT field, or finds one in a client's text. Missing members are nullptr. The caller must clear
 * the result. */
LoggedContext message_parse_context(Slice text);
void logged_context_clear(LoggedContext *context);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LoggedContext, logged_context_clear)

/* Finds only the tuple's relation and address, without allocating. They are empty and 0 if `context` has
 * none. */
void message_find_row(Slice context, Slice *relation, guint64 *address);

/* Formats the parts of a wait graph, identically for every report. The caller owns each result of type `char
 * *`. */
#pragma once

#include "waitgraph/wait_graph.h"

/* An edge's `via` where the foreign key's name is not known. */
#define WAIT_VIA_FOREIGN_KEY "foreign key"

/* Returns "ana", "process 4711", or "another process" for pid 0. */
[[nodiscard]] char *wait_format_node(const WaitNode *node);

/* Returns the requested lock: "row accounts(id=2)", "AccessShareLock on table accounts". */
[[nodiscard]] char *wait_format_lock(const WaitEdge *edge);

/* Returns the phrase before the holder's name: "held by", "queued behind" or "kept open by". */
const char *wait_get_holder_phrase(const WaitEdge *edge);

/* Returns, for example, "waits for row accounts(id=2), through trigger restock". */
[[nodiscard]] char *wait_format_request(const WaitEdge *edge);

/* Returns, for example, "held by bo since". The caller appends wait_get_acquiring_statement() unless that is
 * nullptr.
 */
[[nodiscard]] char *wait_format_holder(const WaitEdge *edge);

/* Returns the holder's earlier statement that acquired the lock, or nullptr. The edge owns the string. */
const char *wait_get_acquiring_statement(const WaitEdge *edge);

/* Returns the name used in JSON: "transaction", "tuple", "relation" and so on. */
const char *wait_get_kind_name(WaitKind kind);

/* Returns the arguments that name an advisory lock. `argument_count` is 1 for a bigint, and 2 for two
 * integers, of which the first is the high half of `key`. The caller owns the result. */
[[nodiscard]] char *wait_format_advisory_key(guint64 key, guint argument_count);

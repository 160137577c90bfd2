/* Finds the statements that processes ran before an incident, by scanning the ring buffer backwards. The
 * forward pass therefore never parses logged statements, which would be most of the work under log_statement
 * = 'all'. */
#pragma once

#include "command/logs/analyze/transaction.h"
#include "command/logs/input/ring_buffer.h"
#include "command/logs/parse/assembler.h"

typedef struct BackwardScan BackwardScan;

/* `ring` must outlive the result. */
[[nodiscard]] BackwardScan *backward_scan_new(const RingBuffer *ring);
void backward_scan_free(BackwardScan *backward_scan);

/* Returns true if statements were logged shortly before `position`, and the work so far is within a budget
 * that grows with the input. The first incident of a group (`is_first_in_group`) has a separate, larger
 * budget, so that repeated incidents cannot exhaust it. Call this before each
 * backward_scan_find_transactions(). */
bool backward_scan_should_run(BackwardScan *backward_scan, const Position *position, bool is_first_in_group);

/* Feeds the entries before `position` to each TransactionBuilder in `builders`, and finishes them all.
 * Returns the Transactions that were found; the caller owns the array. */
[[nodiscard]] GPtrArray *backward_scan_find_transactions(BackwardScan *backward_scan, const LogFormat *format,
                                                         const Position *position, GArray *builders);

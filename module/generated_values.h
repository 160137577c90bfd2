/* What the files that generate sequence values, times and random values share. observer.h has the functions
 * that the rest of the module calls. */
#pragma once

#include "observer.h"

/* generated_values.c */

/* Returns false unless the controller has supplied one more value for the current statement. */
bool find_replayed_value(ValueSource source, Oid sequence, int64 *value);

/* Returns `value`. */
int64 log_generated_value(ValueSource source, Oid sequence, int64 value);

/* Logs and returns `new_value`, or the value that the controller has supplied in its place. */
int64 supply_value(ValueSource source, Oid sequence, int64 new_value);

constexpr int64 USECS_PER_MILLISECOND = 1000;

/* logical_clock.c */

typedef struct {
    bool is_new;  /* the current step has assigned it */
    bool is_used; /* by any statement of the transaction */
} TransactionTimeState;

void logical_clock_init(void);
void logical_clock_reset(void);
void logical_clock_begin_step(void);
TransactionTimeState get_transaction_time_state(void);

/* Returns how often this backend has advanced the clock in this run. */
uint32 get_tick_count(void);

/* Returns the next time of the logical clock, between two pause points. */
TimestampTz read_clock(void);

/* Notes that a plan contains CURRENT_TIMESTAMP, so that any later query of the run may read it. */
void note_time_keyword(void);

/* clock_plans.c */

void clock_plans_begin_step(void);

/* clock_rollovers.c */

void clock_rollovers_init(void);
void clock_rollovers_begin_step(void);

/* Moves the logical clock as ObserverMemory.rollover requires, before the backend's tick with this number.
 */
void apply_rollover(uint32 tick_number);

/* Logs the period by which the result of CURRENT_DATE, or of another such keyword, changes. */
void log_keyword_period(const SQLValueFunction *keyword);

/* Logs the next end of a day in the session's time zone. */
void log_day_period(void);

/* Logs the end of a day that is shifted to the first whole millisecond from `time`. */
void log_daily_cutoff(TimestampTz time);

/* time_numbers.c */

void time_numbers_begin_step(void);

/* Notes a call of to_char() with a time of the clock, and its `result`. */
void note_formatted_time(FunctionCallInfo fcinfo, Datum result);

/* Returns true if `comparison` is called by an expression, in a step in which to_char() has returned the time
 * of day as a number such as 1730. */
bool has_time_of_day_number(FunctionCallInfo comparison);

/* Logs when that number, if it is one of the operands, passes the other. */
void log_number_cutoff(double left, double right);

/* setup_expiry_times.c */

void setup_expiry_times_init(void);

/* transaction_ids.c */

void transaction_ids_init(void);

/* random_values.c */

/* A RandomMode correlates the bits of a value from this position up. */
constexpr int SHARED_BITS_SHIFT = 54;

void random_values_init(void);
void random_values_reset(void);
void random_values_begin_step(void);

/* Returns the bits of a value that is used as a number, which follow the run's RandomMode. */
uint64 generate_number_bits(void);

/* Fills `buffer` from one generated value. */
void generate_random_bytes(void *buffer, size_t size);

/* Sets the version and the variant of a UUID. */
void set_uuid_version(uint8 *uuid, uint8 version);

/* random_uses.c */

void random_uses_init(void);

/* Starts to track a result of random(). With an `integer_count` above 0, the result is one of that many
 * integers from `minimum`. */
void track_random_draw(uint64 key, double fraction, double minimum, double integer_count);

/* sequence_values.c */

void sequence_values_init(void);
void sequence_values_reset(void);

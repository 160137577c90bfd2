/* Detects a loop, inside one statement, that waits for another actor by repeating an attempt: a failed
 * non-blocking lock request, a read or a sleep.
 *
 * The first iterations have pause points as usual. Later ones have none, so that they are one event however
 * many there are. A loop that has not ended after SUSPEND_REPEAT_COUNT repeats is suspended like a lock
 * wait. */
#include "observer.h"

#include "utils/memutils.h"

constexpr int MERGE_REPEAT_COUNT = 3;
constexpr int SUSPEND_REPEAT_COUNT = 1000;
constexpr int TRACKED_ATTEMPT_COUNT = 32;

/* Half of it must hold the inputs and variable states of MAX_NEW_INPUT_COUNT iterations, since a statement
 * counts as progress again once the table is cleared. */
constexpr int REQUEST_TABLE_SIZE = 16'384;

/* A loop that waits may have a counter, and never end. After this many new inputs it counts
 * as polling, and the search cannot be complete. */
constexpr int MAX_NEW_INPUT_COUNT = 400;

/* The distinct attempts since the statement last made progress; the oldest are overwritten. */
static struct {
    uint64 attempt;
    int repeat_count;
} attempts[TRACKED_ATTEMPT_COUNT];
static int attempt_count;
static int max_repeat_count;

/* The locks, keys and routine statements that the step has reached, in a hash table with linear probing; 0 is
 * a free entry. */
static uint64 requested_objects[REQUEST_TABLE_SIZE];
static int requested_count;

static int loop_depth;                 /* an exception leaves it too high, until the step ends */
static bool has_waited;                /* the outermost loop has slept or failed a try-lock */
static int new_input_count;            /* the consecutive calls of note_new_input(true) */
static bool has_temporary_table_write; /* since the last scan of one */
static uint64 session_write_count;
static bool has_query_since_wait;
static bool has_query_between_waits; /* the latest two */

void polling_reset(void)
{
    attempt_count = max_repeat_count = new_input_count = 0;
}

static void clear_requests(void)
{
    if (requested_count > 0)
        memset(requested_objects, 0, sizeof requested_objects);
    requested_count = 0;
}

void polling_begin_step(void)
{
    polling_reset();
    clear_requests();
    loop_depth = 0;
    has_waited = has_temporary_table_write = false;
    has_query_since_wait = has_query_between_waits = false;
    session_write_count = 0;
}

/* Returns false if the step has reached `object` before. */
static bool add_request(uint64 object)
{
    uint64 index = (object |= 1) / 2 % REQUEST_TABLE_SIZE;

    if (requested_count == REQUEST_TABLE_SIZE / 2)
        clear_requests();
    while (requested_objects[index] != 0 && requested_objects[index] != object)
        index = (index + 1) % REQUEST_TABLE_SIZE;
    if (requested_objects[index] == object)
        return false;
    requested_objects[index] = object;
    requested_count++;
    return true;
}

void polling_note_request(uint64 object)
{
    if (add_request(object))
        polling_reset();
}

/* Notes progress. `counts_toward_limit` is true for progress that a loop could make forever, which
 * MAX_NEW_INPUT_COUNT bounds. */
static void note_new_input(bool counts_toward_limit)
{
    int count = counts_toward_limit ? new_input_count + 1 : 0;

    if (new_input_count > MAX_NEW_INPUT_COUNT)
        return;
    polling_reset();
    new_input_count = count;
    if (new_input_count > MAX_NEW_INPUT_COUNT)
        observer_log((Record){.kind = RECORD_POLLING, .mode = 1}, nullptr, 0);
}

/* Returns true if the routines' variables have new values at a query, or else at a statement. */
static bool has_variable_progress(bool is_query)
{
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "pgtangle variables", ALLOCSET_SMALL_SIZES);
    MemoryContext previous_context = MemoryContextSwitchTo(context);

    observer_internal_depth++;

    uint64 hash = hash_loop_variables();

    observer_internal_depth--;
    MemoryContextSwitchTo(previous_context);
    MemoryContextDelete(context);
    return add_request(observer_hash(1 + is_query, hash));
}

void polling_note_query(QueryHashes hashes)
{
    has_query_since_wait = true;
    if (new_input_count > MAX_NEW_INPUT_COUNT)
        return;

    bool has_new_variables = has_variable_progress(true);

    if (add_request(hashes.exact) &&
        (hashes.relative_to_clock == hashes.exact || add_request(hashes.relative_to_clock)))
        note_new_input(has_waited);
    else if (has_new_variables)
        note_new_input(true);
}

void polling_note_statement(uint64 statement)
{
    polling_note_request(statement);
    /* The next query takes its snapshot before it is noted, and so needs a point here. */
    if (!polling_has_waited() || new_input_count > MAX_NEW_INPUT_COUNT || !has_variable_progress(false))
        return;
    /* If the loop has queries, only they count toward MAX_NEW_INPUT_COUNT. */
    if (has_query_between_waits)
        attempt_count = max_repeat_count = 0;
    else
        note_new_input(true);
}

void polling_note_setting(uint64 hash)
{
    observer_synchronize();
    session_write_count++;
    if (loop_depth > 0 && add_request(hash))
        note_new_input(has_waited);
}

void polling_note_temporary_table_write(void)
{
    observer_synchronize();
    session_write_count++;
    has_temporary_table_write = true;
}

void polling_note_temporary_table_read(void)
{
    if (loop_depth > 0 && has_temporary_table_write)
        note_new_input(has_waited);
    has_temporary_table_write = false;
}

uint64 polling_get_session_write_count(void)
{
    return session_write_count;
}

void polling_note_wait(void)
{
    has_query_between_waits = has_query_since_wait;
    has_query_since_wait = false;
    has_waited = true;
}

bool polling_has_waited(void)
{
    return has_waited && loop_depth > 0;
}

void polling_enter_loop(void)
{
    if (loop_depth == 0)
        has_waited = false;
    loop_depth++;
}

void polling_leave_loop(void)
{
    if (loop_depth == 1)
        polling_reset();
    loop_depth = Max(loop_depth - 1, 0);
}

bool polling_is_in_loop(void)
{
    return loop_depth > 0;
}

bool polling_has_attempts(void)
{
    return max_repeat_count > 0;
}

bool polling_has_single_attempt(void)
{
    return attempt_count <= 1;
}

bool polling_is_active(void)
{
    return max_repeat_count >= MERGE_REPEAT_COUNT;
}

void polling_note_attempt(uint64 attempt, int tolerated_repeats)
{
    int index = 0;
    bool was_active = polling_is_active();

    while (index < Min(attempt_count, TRACKED_ATTEMPT_COUNT) && attempts[index].attempt != attempt)
        index++;
    if (index == Min(attempt_count, TRACKED_ATTEMPT_COUNT)) {
        index = attempt_count++ % TRACKED_ATTEMPT_COUNT;
        /* A query with a new parameter in each iteration must not evict the sleep that the loop repeats. */
        if (attempt_count > TRACKED_ATTEMPT_COUNT && was_active &&
            attempts[index].repeat_count == max_repeat_count)
            index = attempt_count++ % TRACKED_ATTEMPT_COUNT;
        attempts[index].attempt = attempt;
        attempts[index].repeat_count = -tolerated_repeats;
    }
    attempts[index].repeat_count++;
    max_repeat_count = Max(max_repeat_count, attempts[index].repeat_count);
    if (polling_is_active() && !was_active)
        observer_log((Record){.kind = RECORD_POLLING}, nullptr, 0);
    if (max_repeat_count < SUSPEND_REPEAT_COUNT)
        return;
    observer_flush_segment();
    publish_granted_waits();
    observer_suspend(SLOT_POLLING);
    attempt_count = max_repeat_count = 0;
}

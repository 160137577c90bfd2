#include "engine/search/key_order.h"

#include "base/hash.h"
#include "sql/lexer.h"

constexpr guint MAX_STORED_STATEMENTS = 10'000;

static bool is_same_text(const SqlToken *a, const SqlToken *b)
{
    return a->length == b->length && memcmp(a->start, b->start, a->length) == 0;
}

static guint64 hash_literal(const SqlToken *token)
{
    return token->kind == SQL_STRING || token->kind == SQL_NUMBER ? hash_bytes(0, token->start, token->length)
                                                                  : 0;
}

/* Returns the hashes of the literals of `earlier_sql` that `current_sql` replaces. The caller owns the set.
 */
static GHashTable *find_replaced_literals(const char *earlier_sql, const char *current_sql)
{
    g_autoptr(GArray) earlier_tokens = sql_tokenize(earlier_sql), current_tokens = sql_tokenize(current_sql);
    GHashTable *literals = g_hash_table_new(nullptr, nullptr);

    for (int i = 0; earlier_tokens->len == current_tokens->len && i < (int)earlier_tokens->len; i++) {
        if (hash_literal(sql_token_get(earlier_tokens, i)) &&
            !is_same_text(sql_token_get(earlier_tokens, i), sql_token_get(current_tokens, i)))
            g_hash_table_add(literals, HASH_KEY(hash_literal(sql_token_get(earlier_tokens, i))));
    }
    return literals;
}

/* Returns true if a replaced literal occurs in this or a later use of the statement, which a generated time
 * or UUID never does. */
static bool has_reordered_literal(const Trace *trace, guint index, const char *earlier_sql)
{
    const Step *step = trace->steps->pdata[index];
    g_autoptr(GHashTable) replaced = find_replaced_literals(earlier_sql, step->sql);

    for (guint i = index; i < trace->steps->len; i++) {
        const Step *later = trace->steps->pdata[i];
        g_autoptr(GArray) tokens =
            later->statement_id == step->statement_id ? sql_tokenize(later->sql) : nullptr;

        for (int j = 0; tokens && j < (int)tokens->len; j++) {
            if (g_hash_table_contains(replaced, HASH_KEY(hash_literal(sql_token_get(tokens, j)))))
                return true;
        }
    }
    return false;
}

/* Returns a step of the actor that inserts several rows, or that repeats a write with other values. */
static const Step *find_multiple_key_write(const Trace *trace, int actor)
{
    g_autoptr(GHashTable) texts = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        const char *earlier_sql = g_hash_table_lookup(texts, HASH_KEY(step->statement_id));

        if (step->actor != actor || !(step->effects & (EFFECT_LOCKS | EFFECT_ATTEMPTS_WRITE)))
            continue;
        if ((earlier_sql && strcmp(earlier_sql, step->sql) != 0) ||
            (step->row_count > 1 && step->tag && g_str_has_prefix(step->tag, "INSERT")))
            return step;
        g_hash_table_insert(texts, HASH_KEY(step->statement_id), step->sql);
    }
    return nullptr;
}

static void count_processes(KeyOrderDetector *detector, const Trace *trace)
{
    for (int actor = -1; (actor = g_bit_nth_lsf(trace->new_hash_seed_actors, actor)) >= 0;) {
        KeyWriter *writer = &detector->writers[actor];
        const Step *step = find_multiple_key_write(trace, actor);

        if (step && !writer->schedule.moves)
            *writer = (KeyWriter){step->identity,
                                  .schedule = {g_array_copy(trace->moves), -1, .faults = trace->faults}};
        writer->process_count += step && step->identity == writer->identity;
    }
}

void key_order_add_run(KeyOrderDetector *detector, const Trace *trace)
{
    guint64 response_hashes[MAX_ACTORS] = {0};

    if (!detector->statements)
        detector->statements = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    count_processes(detector, trace);
    for (guint i = 0;
         i < trace->steps->len && !detector->sql && !(trace->coverage_gaps & GAP_INFERRED_REQUEST); i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->is_auxiliary || step->kind != STEP_STATEMENT)
            continue;

        gpointer key = HASH_KEY(hash_mix(step->id, response_hashes[step->actor]));
        const char *earlier_sql = g_hash_table_lookup(detector->statements, key);

        response_hashes[step->actor] = hash_text(
            hash_text(hash_mix(response_hashes[step->actor] + step->fault, step->rows_hash), step->tag),
            step->failure.sqlstate);
        if (!earlier_sql && step->effects & (EFFECT_LOCKS | EFFECT_ATTEMPTS_WRITE) &&
            g_hash_table_size(detector->statements) < MAX_STORED_STATEMENTS)
            g_hash_table_insert(detector->statements, key, g_strdup(step->sql));
        if (earlier_sql && strcmp(earlier_sql, step->sql) != 0 &&
            has_reordered_literal(trace, i, earlier_sql)) {
            detector->actor = step->actor;
            detector->sql = g_strdup(step->sql);
        }
    }
}

/* Actors that send the same statement are taken to run the same code. */
static int count_comparisons(const KeyOrderDetector *detector, guint64 identity)
{
    int count = 0;

    for (const KeyWriter *writer = detector->writers; writer < detector->writers + MAX_ACTORS; writer++)
        count += writer->identity == identity ? MAX(writer->process_count - 1, 0) : 0;
    return count;
}

bool key_order_sample(KeyOrderDetector *detector, Runner *runner, int comparison_count, gint64 end_time,
                      GError **error)
{
    for (const KeyWriter *writer = detector->writers; writer < detector->writers + MAX_ACTORS; writer++) {
        for (int run_count = 0;
             writer->schedule.moves && !detector->sql && g_get_monotonic_time() < end_time &&
             run_count < comparison_count && count_comparisons(detector, writer->identity) < comparison_count;
             run_count++) {
            g_auto(ScheduleReplayer) replayer = {};
            RunOptions options = schedule_replayer_init(&replayer, &writer->schedule,
                                                        runner_get_sandbox(runner)->options.scenario);

            options.selection.disables_playback = true;

            g_autoptr(Trace) trace = runner_run(runner, &options, error);

            if (!trace)
                return false;
            key_order_add_run(detector, trace);
        }
    }
    return true;
}

void key_order_clear(KeyOrderDetector *detector)
{
    g_clear_pointer(&detector->statements, g_hash_table_unref);
    g_free(detector->sql);
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        schedule_clear(&detector->writers[actor].schedule);
    *detector = (KeyOrderDetector){};
}

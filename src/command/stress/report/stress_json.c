#include "base/json.h"
#include "command/stress/report/stress_report.h"
#include "command/stress/stress_result.h"

static void set_number(json_object *object, const char *key, double number, int decimals)
{
    g_autofree char *text = g_strdup_printf("%.*f", decimals, number);

    json_object_object_add(object, key, json_object_new_double_s(number, text));
}

static void set_duration(json_object *object, const char *key, gint64 microseconds)
{
    if (microseconds < 0)
        json_object_object_add(object, key, nullptr);
    else
        set_number(object, key, (double)microseconds / 1000, 3);
}

static void set_stats(json_object *object, const StressResult *result, const TransactionStats *stats)
{
    json_set_int(object, "transactions", stats->transaction_count);
    json_set_int(object, "commits", stats->outcome_counts[PGTANGLE_COMMITTED]);
    json_set_int(object, "rollbacks", stats->outcome_counts[PGTANGLE_ROLLED_BACK]);
    json_set_int(object, "failures", stats->outcome_counts[PGTANGLE_FAILED]);
    json_set_int(object, "exhausted", stats->outcome_counts[PGTANGLE_EXHAUSTED]);
    set_number(object, "commits_per_second", stress_result_get_commit_rate(result, stats), 2);
    json_set_int(object, "serialization_failures", stats->serialization_failure_count);
    json_set_int(object, "deadlocks", stats->deadlock_count);
    json_set_int(object, "attempts", stats->attempt_count);
    json_set_int(object, "most_attempts", stats->max_attempt_count);
    set_duration(object, "p50_ms", transaction_stats_get_percentile(stats, 50));
    set_duration(object, "p99_ms", transaction_stats_get_percentile(stats, 99));
    set_duration(object, "max_ms", transaction_stats_get_percentile(stats, 100));
}

static void set_finding(json_object *object, const StressResult *result, const StressFinding *finding)
{
    json_set_text(object, "kind", finding_get_kind_name(finding->kind));
    json_set_text(object, "invariant", finding->invariant);
    json_set_text(object, "sqlstate", finding->sqlstate);
    json_set_text(object, "title", finding->title);
    json_object_object_add(object, "allowed", json_object_new_boolean(finding->is_allowed));
    json_set_int(object, "rounds", finding->round_count);
    set_number(object, "rate", (double)finding->round_count / (double)result->round_count, 6);

    json_object *statements = json_add_array(object, "statements");
    for (guint i = 0; i < finding->statements->len; i++) {
        const FailingStatement *statement = finding->statements->pdata[i];
        json_object *element = json_append_object(statements);

        json_set_text(element, "actor", scenario_get_actor_name(result->scenario, statement->actor));
        json_set_text(element, "place", statement->location);
        json_set_text(element, "sql", statement->sql);
        json_set_int(element, "count", statement->count);
    }
}

static void set_digest(json_object *object, const char *key, guint64 digest)
{
    g_autofree char *text = g_strdup_printf("%016" G_GINT64_MODIFIER "x", digest);

    json_set_text(object, key, text);
}

static void add_outcome(gpointer digest G_GNUC_UNUSED, gpointer data, gpointer array)
{
    const Outcome *outcome = data;
    json_object *object = json_append_object(array);

    set_digest(object, "digest", outcome->digest);
    set_digest(object, "final_state", outcome->final_state);
    json_object_object_add(object, "deadlocked", json_object_new_boolean(outcome->has_deadlock));
    json_set_int(object, "rounds", outcome->round_count);

    json_object *steps = json_add_array(object, "steps");
    for (guint i = 0; i < outcome->steps->len; i++)
        json_object_array_add(steps, json_new_text(outcome->steps->pdata[i]));
}

static void set_findings(json_object *object, const StressResult *result)
{
    json_object *findings = json_add_array(object, "findings");
    json_object *notes = json_add_array(object, "notes");

    for (guint i = 0; i < result->findings->len; i++) {
        const StressFinding *finding = result->findings->pdata[i];

        set_finding(json_append_object(finding->is_note ? notes : findings), result, finding);
    }
    for (guint i = 0; i < result->notes->notes->len; i++) {
        const Note *note = result->notes->notes->pdata[i];
        json_object *element = json_append_object(notes);

        json_set_text(element, "kind", note->kind);
        json_set_text(element, "message", note->message);
    }
}

static json_object *build_result_json(const StressResult *result)
{
    json_object *object = json_object_new_object();

    json_set_text(object, "scenario", result->scenario->path);
    json_set_text(object, "isolation", result->isolation ? isolation_get_name(result->isolation) : nullptr);
    json_set_text(object, "verdict", stress_result_get_verdict(result));
    json_set_text(object, "interruption", result->interruption);
    json_set_int(object, "rounds", result->round_count);
    json_set_int(object, "failing_rounds", result->failing_round_count);
    json_set_int(object, "overlapping_rounds", result->overlapping_round_count);
    set_number(object, "seconds", (double)result->run_time_us / G_USEC_PER_SEC, 6);
    json_set_int(object, "max_attempts", result->scenario->max_attempts);
    json_object_object_add(object, "retry_added", json_object_new_boolean(result->is_retry_added));
    json_set_int(object, "deadlock_timeout_ms", result->deadlock_timeout_ms);
    set_stats(object, result, &result->total);
    set_findings(object, result);

    json_object *actors = json_add_array(object, "actors");
    for (guint i = 0; i < result->scenario->actors->len; i++) {
        json_object *actor = json_append_object(actors);

        json_set_text(actor, "name", scenario_get_actor_name(result->scenario, (int)i));
        set_stats(actor, result, &result->actors[i]);
    }
    if (result->outcomes)
        g_hash_table_foreach(result->outcomes, add_outcome, json_add_array(object, "outcomes"));
    return object;
}

void stress_report_append_json(GString *out, const GPtrArray *results)
{
    for (guint i = 0; i < results->len; i++) {
        g_autoptr(json_object) object = build_result_json(results->pdata[i]);

        json_append_line(out, object);
    }
}

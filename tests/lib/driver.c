/* Calls libpgtangle for the tests. Its argument is a JSON object of options and steps, and it prints one JSON
 * array for each event. It connects through the PG* variables. */
#include <json.h>
#include <pgtangle.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_VALUES = 64;

static PGconn *conn;

static json_object *get_field(json_object *object, const char *name)
{
    return json_object_object_get(object, name);
}

static int get_int(json_object *object, const char *name)
{
    return json_object_get_int(get_field(object, name));
}

static const char *get_string(json_object *object, const char *name)
{
    return json_object_get_string(get_field(object, name));
}

static int get_strings(json_object *object, const char *name, const char **values)
{
    json_object *array = get_field(object, name);
    int count = array ? (int)json_object_array_length(array) : 0;

    for (int i = 0; i < count; i++)
        values[i] = json_object_get_string(json_object_array_get_idx(array, i));
    return count;
}

static void print_event(const char *event, json_object *value)
{
    printf("[\"%s\", %s]\n", event, json_object_to_json_string(value));
    fflush(stdout);
    json_object_put(value);
}

static void print_result(const char *event, const PgtangleResult *result)
{
    json_object *object = json_object_new_object();

    json_object_object_add(object, "outcome", json_object_new_string(pgtangle_outcome_name(result->outcome)));
    json_object_object_add(object, "attempts", json_object_new_int(result->attempts));
    json_object_object_add(object, "seconds", json_object_new_double(result->seconds));
    json_object_object_add(object, "sqlstate", json_object_new_string(result->sqlstate));
    json_object_object_add(object, "constraint", json_object_new_string(result->constraint));
    json_object_object_add(object, "message", json_object_new_string(result->message));
    print_event(event, object);
}

static void print_value(const PGresult *result)
{
    print_event("value", PQntuples(result) ? json_object_new_string(PQgetvalue(result, 0, 0)) : nullptr);
}

static void on_attempt(const PgtangleResult *attempt, void *data)
{
    (void)data;
    print_result("attempt", attempt);
}

static void print_action(void *name)
{
    print_event("action", json_object_new_string(name));
}

static void on_notice(void *event, const PGresult *notice)
{
    print_event(event, json_object_new_string(PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY)));
}

static PgtangleTable read_table(json_object *object)
{
    PgtangleTable table = {.schema = get_string(object, "schema"), .name = get_string(object, "table")};

    get_strings(object, "key", table.key);
    return table;
}

static void wait_for_line(void)
{
    print_event("paused", nullptr);
    getchar();
}

/* `step` is a string of SQL, or an object whose key selects the call. "adopt", "unreported" and "direct_call"
 * all use PQexec(): the first passes the result to the library, the second does not, and the third also
 * bypasses pgtangle_connection(). */
static void run_step(PgtangleTx *tx, json_object *step)
{
    const char *values[MAX_VALUES];
    int count = get_strings(step, "values", values);
    PgtangleTable table = read_table(step);

    if (json_object_is_type(step, json_type_string))
        pgtangle_exec(tx, json_object_get_string(step), 0, nullptr);
    else if (get_field(step, "query"))
        print_value(pgtangle_query(tx, get_string(step, "query"), count, values));
    else if (get_field(step, "adopt"))
        print_value(pgtangle_adopt(tx, PQexec(pgtangle_connection(tx), get_string(step, "adopt"))));
    else if (get_field(step, "unreported"))
        PQclear(PQexec(pgtangle_connection(tx), get_string(step, "unreported")));
    else if (get_field(step, "direct_call"))
        PQclear(PQexec(conn, get_string(step, "direct_call")));
    else if (get_field(step, "action"))
        pgtangle_after_commit(tx, print_action, strdup(get_string(step, "action")), free);
    else if (get_field(step, "sqlstate"))
        print_event("value", json_object_new_string(pgtangle_sqlstate(tx)));
    else if (get_field(step, "lock_names"))
        pgtangle_lock_names(tx, count, values);
    else if (get_field(step, "pause"))
        wait_for_line();
    else
        print_event("value", json_object_new_int64(
                                 pgtangle_lock_rows(tx, &table, get_int(step, "mode"), count, values)));
}

static PgtangleDecision run_steps(PgtangleTx *tx, void *config)
{
    json_object *steps = get_field(config, "steps");

    for (size_t i = 0; i < json_object_array_length(steps); i++)
        run_step(tx, json_object_array_get_idx(steps, i));
    return get_int(config, "rollback") ? PGTANGLE_ROLLBACK : PGTANGLE_COMMIT;
}

/* The steps are statements, including BEGIN and COMMIT. */
static PgtangleResult run_manual_loop(const PgtangleOptions *options, json_object *config)
{
    const char *statements[MAX_VALUES];
    int count = get_strings(config, "steps", statements);
    PgtangleRetry *retry = pgtangle_retry_start(conn, options);
    char sqlstate[6];

    do {
        *sqlstate = '\0';
        for (int i = 0; i < count && !*sqlstate; i++) {
            PGresult *result = PQexec(conn, statements[i]);

            if (PQresultStatus(result) == PGRES_FATAL_ERROR)
                snprintf(sqlstate, sizeof sqlstate, "%s", PQresultErrorField(result, PG_DIAG_SQLSTATE));
            PQclear(result);
        }
    } while (pgtangle_retry_again(retry, *sqlstate ? PGTANGLE_FAILED : PGTANGLE_COMMITTED, sqlstate));
    return pgtangle_retry_finish(retry);
}

static bool on_chunk(int64_t rows, const char *const *last_key, void *chunks)
{
    print_event("chunk", json_object_new_string(last_key[0]));
    return rows != get_int(chunks, "stop_at");
}

static PgtangleResult run_chunks(const PgtangleOptions *options, json_object *chunks)
{
    const char *values[MAX_VALUES], *after[PGTANGLE_MAX_KEY_COLUMNS];
    PgtangleUpdate update = {
        .table = read_table(chunks),
        .set = get_string(chunks, "set"),
        .where = get_string(chunks, "where"),
        .count = get_strings(chunks, "values", values),
        .values = values,
        .chunk_rows = get_int(chunks, "chunk_rows"),
        .after = get_strings(chunks, "after", after) ? after : nullptr,
        .on_chunk = on_chunk,
        .hook_data = chunks,
    };
    int64_t rows;
    const char *job_name = get_string(chunks, "job_name");
    PgtangleResult result = job_name ? pgtangle_run_update_job(conn, options, &update, job_name, &rows)
                                     : pgtangle_update_in_chunks(conn, options, &update, &rows);

    print_event("value", json_object_new_int64(rows));
    return result;
}

static PgtangleOptions read_options(json_object *config)
{
    return (PgtangleOptions){
        .isolation = get_int(config, "isolation"),
        .read_only = get_int(config, "read_only"),
        .timeout_ms = get_int(config, "timeout_ms"),
        .max_attempts = get_int(config, "max_attempts"),
        .backoff_ms = get_int(config, "backoff_ms"),
        .max_backoff_ms = get_int(config, "max_backoff_ms"),
        .retry_unique_violation = get_int(config, "retry_unique_violation"),
        .reconnect = get_int(config, "reconnect"),
        .turn_after = get_int(config, "turn_after"),
        .turn_name = get_string(config, "turn_name"),
        .always_yield = get_int(config, "always_yield"),
        .counters = pgtangle_counters_new(get_string(config, "counters")),
        .on_attempt = on_attempt,
    };
}

int main(int argc, char **argv)
{
    json_object *config = json_tokener_parse(argv[argc - 1]);
    PgtangleOptions options = read_options(config);

    conn = PQconnectdb("");
    if (get_field(config, "record_notices"))
        PQsetNoticeReceiver(conn, on_notice, "notice");
    if (get_field(config, "sql_before"))
        PQclear(PQexec(conn, get_string(config, "sql_before")));
    for (int round = 0; round == 0 || round < get_int(config, "rounds"); round++) {
        PgtangleResult result =
            get_field(config, "chunks")        ? run_chunks(&options, get_field(config, "chunks"))
            : get_field(config, "manual_loop") ? run_manual_loop(&options, config)
                                               : pgtangle_run(conn, &options, run_steps, config);
        print_result("result", &result);
    }
    if (get_field(config, "sql_after")) {
        PGresult *result = PQexec(conn, get_string(config, "sql_after"));

        print_value(result);
        PQclear(result);
    }
    char *metrics = pgtangle_prometheus(1, &options.counters);
    print_event("metrics", json_object_new_string(metrics));
    free(metrics);
    pgtangle_counters_free(options.counters);
    PQfinish(conn);
    json_object_put(config);
    return 0;
}

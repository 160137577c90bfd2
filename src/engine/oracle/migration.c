#include "engine/oracle/migration.h"

#include "base/hash.h"
#include "base/text.h"
#include "engine/oracle/blocking_probe.h"
#include "engine/oracle/deadlock.h"

constexpr int MAX_SQL_COLUMNS = 60;

bool deadlock_ends_by_migration_timeout(const Trace *trace, const Step *victim)
{
    g_autoptr(GArray) waits = deadlock_get_waits(trace, victim);

    for (guint i = 0; i < waits->len; i++) {
        const LockWait *wait = g_array_index(waits, ObservedWait, i).wait;

        if (wait && wait->request && wait->request->lock.flags & REQUEST_TIMES_OUT_BEFORE_DEADLOCK)
            return true;
    }
    return false;
}

static void note_blocking_ddl(Oracle *oracle, const Trace *trace, int actor)
{
    g_autoptr(GArray) hazards = blocking_list_hazards(trace, oracle->scenario, actor);

    for (guint i = 0; i < hazards->len; i++) {
        const Hazard *hazard = &g_array_index(hazards, Hazard, i);
        const Step *step = hazard->lock->step;

        if (!hazard->other_lock || hazard->lock->lock.target != TARGET_RELATION ||
            hazard->lock->lock.mode < LOCK_SHARE || !(step->effects & EFFECT_CHANGES_CATALOG) ||
            findings_has_note(oracle->findings, "blocking", hazard->cause))
            continue;

        g_autofree char *sql = text_to_single_line(step->sql, MAX_SQL_COLUMNS);

        findings_add_note(
            oracle->findings, "blocking", hazard->cause,
            g_strdup_printf("%s's \"%s\" can block %s %s; as a --migration, that fails the check",
                            scenario_get_actor_name(oracle->scenario, actor), sql,
                            hazard->work
                                ? scenario_get_actor_name(oracle->scenario, hazard->other_lock->step->actor)
                                : "other sessions",
                            hazard->work ? "for as long as it takes to read a whole table"
                                         : "while it waits for its lock with no lock_timeout"));
    }
}

static void note_blocking_actors(Oracle *oracle, const Trace *trace)
{
    ActorSet actors = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        actors |= step->effects & EFFECT_CHANGES_CATALOG ? ACTOR_BIT(step->actor) : 0;
    }
    for (int actor = -1; (actor = g_bit_nth_lsf(actors, actor)) >= 0;)
        note_blocking_ddl(oracle, trace, actor);
}

static void add_blocking_violations(Oracle *oracle, const Trace *trace)
{
    g_autoptr(GArray) blockings = blocking_list_waits(trace, oracle->scenario);

    for (guint i = 0; i < blockings->len; i++) {
        const Hazard *hazard = &g_array_index(blockings, Blocking, i).hazard;
        Violation violation = {.kind = FINDING_BLOCKING,
                               .key = hazard_get_key(hazard),
                               .step = hazard->work ? hazard->work->step : hazard->lock->step,
                               .actor = hazard->lock->step->actor,
                               .migration_cause = hazard->cause};

        if (!oracle_find_violation(oracle, violation.key))
            g_array_append_val(oracle->violations, violation);
    }
}

bool oracle_examine_migration(Oracle *oracle, const Trace *trace, MigrationVerdict *verdict, GError **error)
{
    int migration = scenario_get_migration_actor(oracle->scenario);

    *verdict = (MigrationVerdict){};
    if (migration < 0) {
        note_blocking_actors(oracle, trace);
        return true;
    }
    add_blocking_violations(oracle, trace);
    return oracle_examine_migration_failures(oracle, trace, verdict, error);
}

static void record_untested_lock(Oracle *oracle, const Trace *trace, const Hazard *hazard)
{
    gpointer key = HASH_KEY(hazard_get_key(hazard));

    if (g_hash_table_contains(oracle->untested_locks, key))
        return;

    g_autofree char *sql = text_to_single_line(hazard->work->statement, MAX_SQL_COLUMNS);
    const char *table = trace_get_relation_name(trace, hazard->work->relation);
    bool is_row = hazard->lock->lock.target == TARGET_ROW;

    g_hash_table_insert(
        oracle->untested_locks, key,
        g_strdup_printf("the migration's \"%s\" %s all of %s while it holds %s, and no actor waits for %s; "
                        "if the application %s, add that as traffic",
                        sql, table_work_get_verb(hazard->work->work), table ? table : "a table",
                        is_row ? "row locks" : lock_mode_get_name(hazard->lock->lock.mode),
                        is_row ? "them" : "it", is_row ? "writes those rows" : "uses the table"));
}

void oracle_note_untested_locks(Oracle *oracle)
{
    GHashTableIter iterator;
    gpointer key = nullptr;
    gpointer message = nullptr;

    for (g_hash_table_iter_init(&iterator, oracle->untested_locks);
         g_hash_table_iter_next(&iterator, &key, &message);) {
        if (!g_hash_table_contains(oracle->findings->keys, key))
            findings_add_note(oracle->findings, "untested_lock", GPOINTER_TO_SIZE(key), g_strdup(message));
    }
}

/* A new object may change what a name of the traffic means, although no lock orders the two. */
static Trace *run_migration_first(Oracle *oracle, int migration, GError **error)
{
    SerialOrder order = {.actors = {migration}, .count = migration + 1};

    for (int actor = 0; actor < migration; actor++)
        order.actors[actor + 1] = actor;

    const SerialRun *run = serial_runs_get(oracle->serial_runs, &order, &(SerialConditions){}, error);

    return run ? trace_ref(run->trace) : nullptr;
}

bool oracle_run_hazard_test(Oracle *oracle, const Trace *trace, Trace **probe, GError **error)
{
    int migration = scenario_get_migration_actor(oracle->scenario);

    *probe = nullptr;
    if (migration < 0)
        return true;

    g_autoptr(GArray) hazards = blocking_list_hazards(trace, oracle->scenario, migration);

    for (int attempt = 0; attempt < BLOCKING_PROBE_ATTEMPT_COUNT; attempt++) {
        for (guint i = 0; i < hazards->len; i++) {
            const Hazard *hazard = &g_array_index(hazards, Hazard, i);
            guint64 key = hazard_get_key(hazard);

            if (hazard->work)
                record_untested_lock(oracle, trace, hazard);
            if (!hazard->other_lock || g_hash_table_contains(oracle->findings->keys, HASH_KEY(key)))
                continue;
            key = hash_mix(
                hash_mix(hazard->work ? hazard->work->step->id : hazard->lock->step->id, key + attempt),
                hazard->other_lock->step->statement_id);
            if (g_hash_table_add(oracle->hazard_test_keys, HASH_KEY(hash_mix(key, hazard->lock->relation)))) {
                *probe = blocking_probe_run(oracle->runner, trace, hazard, attempt, error);
                return *probe != nullptr;
            }
        }
    }
    if (!g_hash_table_add(oracle->hazard_test_keys, nullptr))
        return true;
    *probe = run_migration_first(oracle, migration, error);
    return *probe != nullptr;
}

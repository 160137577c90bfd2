#include <string.h>

#include "base/template.h"
#include "render/cycle_json.h"
#include "render/cycle_text.h"
#include "waitgraph/statement_locks.h"

#define UPDATING "while updating tuple (0,1) in relation \"t\""
#define INSERTING "while inserting index tuple (0,1) in relation \"t\""
#define UPSERT "INSERT INTO t VALUES (1), (2) ON CONFLICT (id) DO UPDATE SET n = 1"

/* A deadlock between two symmetric transactions. */
typedef struct {
    const char *query, *context, *acquired_by, *acquired_via;
    Tristate is_acquired_by_current, waiter_holds_weaker, is_new_row;
    bool is_same_row;
    WaitKind kind;
    const char *cause, *confidence, *fix_sql; /* the expected diagnosis */
} CauseTestCase;

static const CauseTestCase cases[] = {
    {"UPDATE t SET n = 1 WHERE id = 1", UPDATING, "UPDATE t SET n = 1 WHERE id = 2",
     .is_acquired_by_current = TRISTATE_NO, .cause = "row_order", "high",
     "SELECT 1 FROM t WHERE id IN (9, 10) ORDER BY id FOR NO KEY UPDATE;"},
    {"DELETE FROM t WHERE id = 1", UPDATING, .cause = "row_order", "medium",
     "SELECT 1 FROM t WHERE id IN (9, 10) ORDER BY id FOR UPDATE;"},
    {"UPDATE t SET n = 1 WHERE id = 1", UPDATING, "SELECT 1 FROM t FOR SHARE",
     .is_acquired_by_current = TRISTATE_NO, .waiter_holds_weaker = TRISTATE_YES, .is_same_row = true,
     .cause = "lock_upgrade", "high", "SELECT ... FROM t WHERE id = 10 FOR NO KEY UPDATE;"},
    {"SELECT 1 FROM t WHERE id = 1 FOR UPDATE", UPDATING, .is_same_row = true, .cause = "lock_upgrade",
     "low"},
    {"SELECT 1 FROM t WHERE id = 1 FOR UPDATE", UPDATING, "INSERT INTO c VALUES (1)", "foreign key c_t",
     TRISTATE_NO, TRISTATE_YES, .is_same_row = true, .cause = "foreign_key", "high"},
    {UPSERT, INSERTING, UPSERT, .is_acquired_by_current = TRISTATE_YES, .cause = "batch_update", "high"},
    {"UPDATE t SET n = 1 WHERE paid = false AND due < now()", UPDATING, .cause = "batch_update", "medium"},
    {UPSERT, INSERTING, .cause = "batch_update", "medium"},
    {"UPDATE t SET n = 1 WHERE id IN (1, 2)", UPDATING, "UPDATE t SET n = 1 WHERE id = 2",
     .is_acquired_by_current = TRISTATE_NO, .cause = "row_order", "high"},
    {"UPDATE u SET n = 1",
     UPDATING "\nSQL statement \"UPDATE t SET n = 1 WHERE s = NEW.s\"\nPL/pgSQL function f()",
     "UPDATE u SET n = 1", "trigger f", TRISTATE_YES, .cause = "row_order", "high"},
    {"INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING", INSERTING, "INSERT INTO t VALUES (2)",
     .is_acquired_by_current = TRISTATE_NO, .cause = "unique_insert", "high"},
    {"INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 1", INSERTING, "INSERT INTO t VALUES (2)",
     .is_acquired_by_current = TRISTATE_NO, .is_new_row = TRISTATE_NO, .cause = "row_order", "high"},
    {"ALTER TABLE t ADD c int", .kind = WAIT_ON_RELATION, .cause = "table_lock", "high"},
    {"SELECT pg_advisory_lock(1)", .kind = WAIT_ON_ADVISORY, .cause = "advisory_lock", "high"},
    {"REINDEX TABLE CONCURRENTLY t", .kind = WAIT_ON_VIRTUAL_TRANSACTION, .cause = "concurrent_index",
     "high"},
    {"INSERT INTO t VALUES (1)", "while checking exclusion constraint on tuple (0,1) in relation \"t\"",
     .cause = "exclusion_constraint", "high"},
    {"DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY id FOR UPDATE)", UPDATING, .cause = "batch_update",
     "low"},
};

static WaitGraph *build_graph(const CauseTestCase *test_case)
{
    WaitGraph *graph = wait_graph_new();

    for (int pid = 1; pid <= 2; pid++) {
        WaitEdge *edge = wait_graph_add_edge(graph, pid, 3 - pid);

        edge->waiter->query = g_strdup(test_case->query);
        edge->kind = test_case->kind ? test_case->kind : WAIT_ON_TRANSACTION;
        edge->relation = g_strdup("t");
        edge->object = g_strdup(pid == 1 || test_case->is_same_row ? "id=10" : "id=9");
        edge->context = g_strdup(test_case->context);
        edge->acquired_by = g_strdup(test_case->acquired_by);
        edge->acquired_via = g_strdup(test_case->acquired_via);
        edge->is_acquired_by_current = test_case->is_acquired_by_current;
        edge->waiter_holds_weaker = test_case->waiter_holds_weaker;
        edge->is_new_row = test_case->is_new_row;
    }
    return graph;
}

static GPtrArray *build_cycle(WaitGraph *graph)
{
    GPtrArray *cycle = g_ptr_array_new();

    for (int pid = 1; pid <= 2; pid++)
        g_ptr_array_add(cycle, wait_graph_ensure_node(graph, pid)->edges->pdata[0]);
    return cycle;
}

static void test_causes(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(WaitGraph) graph = build_graph(&cases[i]);
        g_autoptr(GPtrArray) cycle = build_cycle(graph);
        g_autoptr(json_object) json = json_object_new_object();
        Diagnosis diagnosis = cause_classify(cycle);

        g_test_message("case %zu", i);
        cycle_json_set_diagnosis(json, cycle, &diagnosis);
        g_assert_cmpstr(json_get_text(json, "cause"), ==, cases[i].cause);
        g_assert_cmpstr(json_get_text(json, "confidence"), ==, cases[i].confidence);
        if (cases[i].fix_sql)
            g_assert_cmpstr(json_get_text(json, "fix_sql"), ==, cases[i].fix_sql);
    }
}

static void test_cycle_text(void)
{
    g_autoptr(WaitGraph) graph = build_graph(&cases[0]);
    g_autoptr(GPtrArray) cycle = build_cycle(graph);
    g_autoptr(GString) out = g_string_new(nullptr);

    wait_graph_ensure_node(graph, 2)->name = g_strdup("bo\033");
    cycle_text_append(out, cycle, &(TextLayout){.columns = 100});
    g_assert_cmpstr(out->str, ==,
                    "+-> process 1 runs UPDATE t SET n = 1 WHERE id = 1\n"
                    "|     waits for row t(id=10)\n"
                    "|     held by bo\uFFFD since UPDATE t SET n = 1 WHERE id = 2\n"
                    "|   bo\uFFFD runs UPDATE t SET n = 1 WHERE id = 1\n"
                    "|     waits for row t(id=9)\n"
                    "+---- held by process 1 since UPDATE t SET n = 1 WHERE id = 2\n");
}

static void assert_locks(const char *sql, const char *table, const char *key, Tristate many_rows)
{
    g_auto(StatementLocks) locks = statement_locks_infer(sql, nullptr);

    g_assert_cmpstr(locks.table, ==, table);
    g_assert_cmpstr(locks.key, ==, key);
    g_assert_cmpint(locks.locks_many_rows, ==, many_rows);
}

static void test_statements(void)
{
    assert_locks("UPDATE s.\"T\" SET a = 1 WHERE \"T\".\"id\" = $2 AND v = $3", "T", "id=$2", TRISTATE_NO);
    assert_locks("WITH x AS (DELETE FROM q WHERE at < now()) SELECT 1", "q", nullptr, TRISTATE_YES);
    assert_locks("UPDATE p SET c = v.c FROM (VALUES (1, 2)) v(id, c) WHERE p.id = v.id", "p", nullptr,
                 TRISTATE_YES);
    assert_locks("SELECT * FROM t WHERE id = ANY($1) FOR UPDATE", "t", nullptr, TRISTATE_YES);
    assert_locks("CREATE UNIQUE INDEX CONCURRENTLY i ON ONLY t (a)", "t", nullptr, TRISTATE_UNKNOWN);
    assert_locks("SELECT * FROM (SELECT * FROM t WHERE a > 1 FOR UPDATE) s JOIN u ON true", "t", nullptr,
                 TRISTATE_YES);
    assert_locks("DROP FUNCTION f() CASCADE", nullptr, nullptr, TRISTATE_UNKNOWN);
    assert_locks("UPDATE t SET a = 1, b...", "t", nullptr, TRISTATE_UNKNOWN);
    assert_locks("UPDATE t SET a = ((('cut", "t", nullptr, TRISTATE_UNKNOWN);
}

static void test_key_columns(void)
{
    static const char *const keys[] = {"id",  "user_id",  "userId",  "\"userID\"", "\"ID\"",   "orderid",
                                       "oid", "order_no", "orderno", "uuid",       "username", "email"};
    static const char *const others[] = {"paid",   "valid",  "prepaid", "\"isPaid\"", "PAID",
                                         "casino", "turkey", "unicode", "\"\""};

    for (size_t i = 0; i < G_N_ELEMENTS(keys) + G_N_ELEMENTS(others); i++) {
        bool is_key = i < G_N_ELEMENTS(keys);
        g_autofree char *sql = g_strdup_printf("UPDATE orders SET n = 1 WHERE %s = $1 AND due < now()",
                                               is_key ? keys[i] : others[i - G_N_ELEMENTS(keys)]);
        g_auto(StatementLocks) locks = statement_locks_infer(sql, nullptr);

        g_test_message("%s", sql);
        g_assert_cmpint(locks.locks_many_rows, ==, is_key ? TRISTATE_NO : TRISTATE_YES);
    }
    assert_locks("UPDATE payments SET n = 1 WHERE paid = false AND due < now()", "payments", nullptr,
                 TRISTATE_YES);
    assert_locks("UPDATE pgbench_accounts SET n = 1 WHERE aid = 5", "pgbench_accounts", "aid=5", TRISTATE_NO);
}

/* The expected values are the table "Conflicting Row-Level Locks" of the PostgreSQL manual. */
static void test_row_lock_modes(void)
{
    static const char *const conflicts[ROW_LOCK_MODE_COUNT] = {".....", "....X", "...XX", "..XXX", ".XXXX"};

    for (RowLockMode a = 0; a < ROW_LOCK_MODE_COUNT; a++) {
        for (RowLockMode b = 0; b < ROW_LOCK_MODE_COUNT; b++)
            g_assert_cmpint(row_lock_modes_conflict(a, b), ==, conflicts[a][b] == 'X');
    }
    for (RowLockMode mode = ROW_LOCK_KEY_SHARE; mode < ROW_LOCK_MODE_COUNT; mode++) {
        g_autofree char *sql = g_strconcat("SELECT FROM t ", row_lock_mode_get_clause(mode), nullptr);
        g_auto(StatementLocks) locks = statement_locks_infer(sql, nullptr);

        g_assert_cmpint(locks.row_lock, ==, mode);
    }
    g_assert_cmpint(row_lock_mode_from_tuple_lock(LOCK_EXCLUSIVE), ==, ROW_LOCK_NO_KEY_UPDATE);
    g_assert_cmpint(row_lock_mode_from_tuple_lock(LOCK_SHARE), ==, ROW_LOCK_NONE);
}

static void test_template(void)
{
    g_autofree char *filled = template_fill("{{a}}{{#b}} b{{/b}}{{^b}} no {{&a}}{{/b}}.",
                                            TEMPLATE_VALUES("b", nullptr, "a", "{{b}}"));

    g_assert_cmpstr(filled, ==, "{{b}} no {{b}}.");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/cause/causes", test_causes);
    g_test_add_func("/cause/cycle-text", test_cycle_text);
    g_test_add_func("/cause/statements", test_statements);
    g_test_add_func("/cause/key-columns", test_key_columns);
    g_test_add_func("/cause/row-lock-modes", test_row_lock_modes);
    g_test_add_func("/cause/template", test_template);
    return g_test_run();
}

#include <string.h>

#include "sql/mask.h"

static void test_mask_values(void)
{
    static const char *const cases[][2] = {
        {"SET app.email = \"ana\"", "SET app.email = ?"},
        {"set local app.a.b to ana, bo; SELECT a", "set local app.a.b to ?; SELECT a"},
        {"SET SESSION \"app.user\"=U&\"ana\"", "SET SESSION \"app.user\"=?"},
        {"SET app.email = \"ana", "SET app.email = ?"},
        {"SET LOCAL ROLE\"ana\"", "SET LOCAL ROLE?"},
        {"SET app.email TO DEFAULT", "SET app.email TO DEFAULT"},
        {"SET LOCAL ROLE ana", "SET LOCAL ROLE ?"},
        {"SET SESSION AUTHORIZATION ana", "SET SESSION AUTHORIZATION ?"},
        {"UPDATE t SET a = b; SET c = d", "UPDATE t SET a = b; SET c = ?"},
        {"ALTER ROLE r IN DATABASE d SET app.user TO ana", "ALTER ROLE r IN DATABASE d SET app.user TO ?"},
        {"ALTER FUNCTION f() SET a.b = c, d SET e = f STRICT",
         "ALTER FUNCTION f() SET a.b = ? SET e = ? STRICT"},
        {"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"},
        {"ALTER TABLE t ALTER c SET NOT NULL", "ALTER TABLE t ALTER c SET NOT NULL"},
        {"SELECT set_config('app.user', 'ana', true) -- ana", "SELECT set_config(?, true)"},
        {"NOTIFY \"user:7\", 'ana'", "NOTIFY ?"},
        {"ALTER ROLE r PASSWORD \"abc\"", "ALTER ROLE r PASSWORD ?"},
        {"SELECT 'a\\'b' FROM t", "SELECT ? ..."},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *masked = sql_mask_values(cases[i][0]);

        g_assert_cmpstr(masked, ==, cases[i][1]);
    }
}

/* Each secret stands between backquotes. Everything else must be preserved. */
static const char *const redaction_cases[] = {
    "CREATE ROLE app LOGIN PASSWORD '`zq''zq`' VALID UNTIL '2030-01-01'",
    "alter user app with encrypted password /* c */ E'`zq\\'zq`'",
    "ALTER ROLE app PASSWORD $p$`zq$$zq`$p$",
    "ALTER ROLE app PASSWORD U&'`zq`'",
    "ALTER ROLE app PASSWORD '`zq`'\n'`zq`'",
    "ALTER ROLE app PASSWORD '`zq\\'zq`' LOGIN",
    "ALTER ROLE app PASSWORD \"`zq`\"",
    "ALTER ROLE app PASSWORD NULL",
    "CREATE USER MAPPING FOR app SERVER s OPTIONS (user 'bo', \"password\" '`zq`')",
    "ALTER SERVER s OPTIONS (SET sslpassword '`zq`', ADD token '`zq`', password_required 'false')",
    "CREATE SUBSCRIPTION s CONNECTION 'host=h password=`zq` dbname=d' PUBLICATION p",
    "ALTER SUBSCRIPTION s CONNECTION 'password = ''`zq \\'' zq`'' host=h'",
    "SELECT dblink_connect('c', 'postgresql://bo:`zq%40zq`@h:5432/d?sslpassword=`zq`&port=1')",
    "SELECT dblink_connect('host=h password=' || '`zq`' || ' port=1')",
    "SELECT dblink_exec('c', 'ALTER ROLE app PASSWORD ''`zq`''')",
    "ALTER SYSTEM SET primary_conninfo = 'user=bo password=`zq`'",
    "ALTER SYSTEM SET primary_conninfo = \"user=bo password=`zq`\"",
    "COPY t FROM PROGRAM 'PGPASSWORD=`zq` psql'",
    "UPDATE t SET h = crypt('`zq`', gen_salt('bf', 8)), name = 'ana' WHERE id = 7",
    "SELECT public.pgp_sym_encrypt('data', '`zq`', 'cipher-algo=aes256')",
    "SELECT encrypt('data', decode('`zq`', 'hex'), 'aes'), pgp_pub_decrypt(m, dearmor('`zq`'), '`zq`')",
    "DO $$ BEGIN CREATE ROLE app PASSWORD '`zq`'; PERFORM 'kept'; END $$",
    "DO 'BEGIN EXECUTE ''ALTER ROLE app PASSWORD ''''`zq`''''''; END'",
    "DO $$ BEGIN EXECUTE format('ALTER ROLE %I PASSWORD %L', 'app', '`zq`'); END $$",
    "SELECT format('ALTER ROLE %2$I PASSWORD ''%1$s''', '`zq`', 'app')",
    "DO $$ BEGIN EXECUTE 'ALTER ROLE app PASSWORD ' || quote_literal('`zq`') || ' LOGIN'; END $$",
    "DO $$ BEGIN EXECUTE 'ALTER ROLE app PASSWORD ''' || '`zq`' || ''''; END $$",
    "DO $$DECLARE v text := '`zq`'; BEGIN EXECUTE format('ALTER ROLE %I PASSWORD %L', 'app', v); END$$",
    "DO $$ BEGIN EXECUTE 'SELECT $1, crypt($2, h) FROM t' USING 'kept', '`zq`'; END $$",
    "UPDATE users SET password='`zq`', password_hint = 'pet' WHERE old_password=other",
    "INSERT INTO users (name, password) VALUES ('ana', '`zq`'), ('bo', '`zq`')",
    "SET app.jwt_secret TO `zq`",
    "SELECT set_config('app.password', '`zq`', true), '{\"password\": \"`zq`\", \"a\": 1}'",
    "SELECT 1 -- ALTER ROLE app PASSWORD '`zq`'",
    "SET password_encryption = 'scram-sha-256'",
    "SELECT password FROM t WHERE kind IN ('password', 'email') AND url = 'https://h:8080/a@b'",
};

static char *expand_case(const char *pattern, bool is_redacted)
{
    g_auto(GStrv) parts = g_strsplit(pattern, "`", -1);
    GString *text = g_string_new(nullptr);

    for (int i = 0; parts[i]; i++)
        g_string_append(text, i % 2 && is_redacted ? "********" : parts[i]);
    return g_string_free(text, FALSE);
}

static void test_redact_passwords(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(redaction_cases); i++) {
        g_autofree char *sql = expand_case(redaction_cases[i], false);
        g_autofree char *expected = expand_case(redaction_cases[i], true);
        g_autofree char *redacted = sql_redact_passwords(sql);
        g_autofree char *masked = sql_mask_values(sql);

        g_assert_cmpstr(redacted, ==, expected);
        g_assert_null(strstr(masked, "zq"));
    }
}

static void test_redact_truncated_statements(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(redaction_cases); i++) {
        g_autofree char *sql = expand_case(redaction_cases[i], false);

        /* Only its later use shows that this variable is a password. */
        if (strstr(sql, "DECLARE"))
            continue;
        for (size_t length = strlen(sql); length-- > 0;) {
            sql[length] = '\0';

            g_autofree char *redacted = sql_redact_passwords(sql);
            if (strstr(redacted, "zq"))
                g_test_fail_printf("the password is visible in: %s", redacted);
        }
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_set_nonfatal_assertions();
    g_test_add_func("/mask/values", test_mask_values);
    g_test_add_func("/mask/passwords", test_redact_passwords);
    g_test_add_func("/mask/truncated", test_redact_truncated_statements);
    return g_test_run();
}

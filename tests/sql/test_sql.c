#include "sql/lexer.h"
#include "sql/normalize.h"
#include "sql/quote.h"

static void assert_values(const char *sql, const char *expected)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    g_autoptr(GString) joined = g_string_new(nullptr);

    for (int i = 0; i < (int)tokens->len; i++) {
        g_autofree char *value = sql_token_get_value(sql_token_get(tokens, i));

        g_string_append_printf(joined, "%s|", value);
    }
    g_assert_cmpstr(joined->str, ==, expected);
}

static void test_tokens(void)
{
    assert_values("SELECT \"A\"\"b\", 'it''s' /* a /* b */ c */ -- d", "select|A\"b|,|it's|");
    assert_values("$f$ $$ ; $f$ E'a\\'b' $1::int", " $$ ; |a'b|$1|::|int|");
    assert_values("a=-1.5e-3 AND b->>c", "a|=|-|1.5e-3|and|b|->>|c|");
    assert_values("x = 'cut off", "x|=|cut off|");
}

static void test_normalize(void)
{
    g_autofree char *normalized = sql_normalize("UPDATE t\n  SET a = 'x' /* c */ WHERE id IN (1, 2, $3);");

    g_assert_cmpstr(normalized, ==, "UPDATE t SET a = ? WHERE id IN (?)");
}

static void test_quoted_text_is_one_token(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);

    for (int round = 0; round < 2000; round++) {
        char text[8] = {0};

        for (int i = 0; i < 7; i++)
            text[i] = "'\"\\$;-a "[g_rand_int_range(rand, 0, 8)];

        g_autofree char *literal = sql_quote_literal(text);
        g_autofree char *name = sql_quote_name(text);
        g_autofree char *expected = g_strconcat(text, "|", nullptr);

        assert_values(literal, expected);
        assert_values(name, expected);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/sql/tokens", test_tokens);
    g_test_add_func("/sql/normalize", test_normalize);
    g_test_add_func("/sql/quote", test_quoted_text_is_one_token);
    return g_test_run();
}

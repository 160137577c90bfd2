/* sql_redact_passwords(). It marks the secret bytes of the statement, then replaces each run of them. Every
 * literal and comment is decoded and searched in the same way, and its marks are mapped back to the enclosing
 * text, so that function bodies and dynamic SQL are covered under any nesting of quotes. */
#include <string.h>

#include "sql/clause.h"
#include "sql/mask.h"
#include "sql/secret_text.h"
#include "sql/setting.h"

/* A literal that is nested more deeply is redacted as a whole. */
constexpr int MAX_NESTING_DEPTH = 12;
/* These limits bound the work for one name or placeholder. */
constexpr int MAX_VARIABLE_PASSES = 4;
constexpr int MAX_DECLARATION_TOKENS = 8;
constexpr int MAX_ARGUMENT_NUMBER = 100;

/* Appended to a literal that is concatenated with an expression, to represent that expression. */
static const char CONCATENATION_PLACEHOLDER[] = "%s";

typedef struct {
    const char *text;
    SecretMark *marks; /* one for each byte of `text` */
    GArray *tokens;
    int *enclosing_brackets;      /* for each token, the index of the "(" around it, or -1 */
    GHashTable *secret_variables; /* names that are used as a secret, so their assignments are secret too */
    int depth;                    /* the number of literals around `text` */
} SecretSearch;

static void mark_secrets(const char *text, int depth, bool is_truncated, SecretMark *marks);

static const SqlToken *get_token(const SecretSearch *search, int index)
{
    return sql_token_get(search->tokens, index);
}

static bool is_token_in(const SecretSearch *search, int index, const char *choices)
{
    return sql_token_in(get_token(search, index), choices);
}

/* Returns the range of `token` between its quotes or comment delimiters, as offsets from its start. */
static void get_content_range(const SqlToken *token, size_t *start, size_t *end)
{
    size_t closing_length = 0;

    *start = 0;
    if (token->kind == SQL_COMMENT) {
        *start = 2;
        closing_length = *token->start == '/' ? 2 : 0;
    } else if (token->kind == SQL_STRING && *token->start == '$') {
        *start = closing_length = strchr(token->start + 1, '$') + 1 - token->start;
    } else if (token->kind == SQL_STRING || token->kind == SQL_QUOTED_NAME) {
        *start = g_ascii_isalpha(*token->start) ? 2 : 1;
        closing_length = 1;
    }
    *end = token->length - (token->is_unclosed ? 0 : closing_length);
}

static void mark_token(SecretSearch *search, int index, SecretMark mark)
{
    const SqlToken *token = get_token(search, index);
    size_t start = 0, end = 0;

    if (token->kind == SQL_END)
        return;
    get_content_range(token, &start, &end);

    SecretMark *marks = search->marks + (token->start - search->text);
    for (size_t i = start; i < end; i++)
        marks[i] = MAX(marks[i], mark);
}

/* Returns the index after the operand at `index`: a literal, a name, a call or a bracket, with its casts. */
static int skip_operand(const SecretSearch *search, int index)
{
    if (sql_tokens_match(search->tokens, index, "u &"))
        index += 2;
    if (is_token_in(search, index, "%")) /* "%L" or "%1$L" */
        return index + (get_token(search, index + 1)->kind == SQL_NUMBER ? 4 : 2);
    if (is_token_in(search, index, ", ) ;"))
        return index;
    index = sql_skip_element(search->tokens, index);
    while (is_token_in(search, index, ". :: (") || get_token(search, index)->kind == SQL_STRING)
        index = is_token_in(search, index, ". ::") ? index + 2 : sql_skip_element(search->tokens, index);
    return index;
}

/* Marks the literals and parameters of the expression in [start, end), and records its variables. */
static void mark_expression(SecretSearch *search, int start, int end)
{
    for (int i = start; i < MIN(end, (int)search->tokens->len); i++) {
        const SqlToken *token = get_token(search, i);
        int bracket = search->enclosing_brackets[i];
        bool is_encoding_name = bracket >= start && is_token_in(search, i - 1, ",") &&
                                is_token_in(search, bracket - 1, "decode encode convert_to digest");

        if (is_token_in(search, i, "gen_salt current_setting") && is_token_in(search, i + 1, "("))
            i = sql_tokens_find_closing_bracket(search->tokens, i + 1);
        else if (token->kind == SQL_PARAMETER || sql_token_is(token, "%"))
            mark_token(search, i, SECRET_PLACEHOLDER);
        else if ((token->kind == SQL_STRING && !is_encoding_name) ||
                 (token->kind == SQL_NUMBER && i == start))
            mark_token(search, i, SECRET_VALUE);
        else if (search->depth > 0 && sql_token_is_name(token) && !is_token_in(search, i + 1, "(") &&
                 (i == start || is_token_in(search, i - 1, "( , ||")))
            g_hash_table_add(search->secret_variables, sql_token_get_value(token));
    }
}

/* Marks the operand at `index` and those that are concatenated to it. */
static void mark_concatenation(SecretSearch *search, int index)
{
    int end = skip_operand(search, index);

    while (is_token_in(search, end, "||"))
        end = skip_operand(search, end + 1);
    mark_expression(search, index, end);
}

/* Marks the element of zero-based `number` in the comma-separated list whose first token is at `index`. */
static void mark_list_element(SecretSearch *search, int index, int number)
{
    for (int i = 0; i <= MIN(number, MAX_ARGUMENT_NUMBER); i++) {
        int end = sql_find_keyword(search->tokens, index, (int)search->tokens->len, ", ) ;");

        if (i == number)
            mark_expression(search, index, end);
        if (!is_token_in(search, end, ","))
            break;
        index = end + 1;
    }
}

static bool is_secret_name(const SecretSearch *search, int index)
{
    if (!sql_token_is_name(get_token(search, index)))
        return false;

    g_autofree char *name = sql_token_get_value(get_token(search, index));
    return secret_is_name(name, strlen(name)) || g_hash_table_contains(search->secret_variables, name);
}

/* For "INSERT INTO t (a, password) VALUES (...), (...)", where the column is at `index`. */
static void mark_inserted_values(SecretSearch *search, int index)
{
    int bracket = search->enclosing_brackets[index], column_number = 0;
    int row = bracket < 0 ? -1 : sql_tokens_find_closing_bracket(search->tokens, bracket) + 1;

    if (sql_tokens_match(search->tokens, row, "overriding"))
        row += 3;
    if (!is_token_in(search, row, "values select ="))
        return;
    for (int i = bracket; i < index; i++)
        column_number += is_token_in(search, i, ",");
    if (is_token_in(search, row, "select"))
        mark_list_element(search, row + 1, column_number);
    for (; is_token_in(search, row, "values , =") && is_token_in(search, row + 1, "(");
         row = sql_skip_element(search->tokens, row + 1))
        mark_list_element(search, row + 2, column_number);
}

/* Marks the value that is given to, or compared with, the name of a secret at `index`. */
static void mark_named_value(SecretSearch *search, int index)
{
    int next = index + 1;

    if (get_token(search, next)->kind == SQL_STRING || is_token_in(search, next, "%") ||
        sql_tokens_match(search->tokens, next, "u &")) {
        mark_expression(search, next, skip_operand(search, next));
    } else if (sql_is_identifier_with_data(search->tokens, next)) {
        mark_token(search, next, SECRET_VALUE);
    } else if (is_token_in(search, next, "= => <> !=")) {
        mark_concatenation(search, next + 1);
    } else if (is_token_in(search, index - 1, "into") && get_token(search, index - 2)->kind == SQL_STRING) {
        mark_token(search, index - 2, SECRET_VALUE);
    } else if (is_token_in(search, index - 1, "( ,") && is_token_in(search, next, ", )")) {
        mark_inserted_values(search, index);
    } else {
        /* "name := value", or a declaration such as "name text DEFAULT value". */
        bool is_declaration = is_token_in(search, index - 1, "declare ;");
        int limit = next + (is_declaration ? MAX_DECLARATION_TOKENS : 2);

        while (next < limit && !is_token_in(search, next, "= default ;"))
            next++;
        if (is_token_in(search, next, "= default") && (is_declaration || is_token_in(search, next - 1, ":")))
            mark_concatenation(search, next + 1);
    }
}

/* Foreign data wrappers have their own names for credentials: OPTIONS (token '...', sa_key '...'). */
static bool is_credential_option(const SecretSearch *search, int index)
{
    if (!is_token_in(search, search->enclosing_brackets[index] - 1, "options"))
        return false;

    g_autofree char *name = sql_token_get_value(get_token(search, index));
    return g_str_has_suffix(name, "token") || g_str_has_suffix(name, "_key") || strcmp(name, "key") == 0;
}

static void mark_pgcrypto_arguments(SecretSearch *search, int index)
{
    static const struct {
        const char *functions;
        int argument_number;
    } secret_arguments[] = {
        {"crypt", 0},
        {"crypt hmac encrypt decrypt encrypt_iv decrypt_iv pgp_sym_encrypt pgp_sym_encrypt_bytea "
         "pgp_sym_decrypt pgp_sym_decrypt_bytea pgp_pub_decrypt pgp_pub_decrypt_bytea",
         1},
        {"pgp_pub_decrypt pgp_pub_decrypt_bytea", 2},
    };
    g_autofree char *name = sql_token_get_value(get_token(search, index));
    SqlToken unquoted = {.kind = SQL_WORD, .start = name, .length = strlen(name)};

    for (size_t i = 0; i < G_N_ELEMENTS(secret_arguments); i++) {
        if (sql_token_in(&unquoted, secret_arguments[i].functions))
            mark_list_element(search, index + 2, secret_arguments[i].argument_number);
    }
}

static void mark_settings(SecretSearch *search)
{
    g_autoptr(GArray) settings = sql_find_settings(search->tokens);

    for (guint i = 0; i < settings->len; i++) {
        const SqlSetting *setting = &g_array_index(settings, SqlSetting, i);

        if (!is_secret_name(search, setting->name_end - 1))
            continue;
        if (is_token_in(search, setting->value_start, "% default")) {
            mark_expression(search, setting->value_start, setting->value_end);
            continue;
        }
        for (int value = setting->value_start; value < setting->value_end; value++)
            mark_token(search, value, SECRET_VALUE);
    }
}

/* Returns the content of a literal, quoted identifier or comment. `offsets` receives the offset in the token
 * of each byte of the content, and then that of its end. */
static GString *decode_token(const SqlToken *token, GArray *offsets)
{
    GString *content = g_string_new(nullptr);
    size_t position = 0, end = 0;

    get_content_range(token, &position, &end);

    char quote = token->kind == SQL_COMMENT || *token->start == '$' ? '\0' : token->start[position - 1];
    bool has_escapes = g_ascii_tolower(*token->start) == 'e';

    for (; position < end; position++) {
        char byte = token->start[position];

        g_array_append_val(offsets, position);
        if (has_escapes && byte == '\\' && position + 1 < end) {
            byte = token->start[++position];
            byte = strchr("ntr", byte) ? '\n' : byte;
        } else if (byte == quote) {
            position++;
        }
        g_string_append_c(content, byte);
    }
    g_array_append_val(offsets, end);
    return content;
}

/* Marks the arguments of format() that fill a marked specifier of the format string at `index`. */
static void mark_format_arguments(SecretSearch *search, int index, const char *format, SecretMark *marks)
{
    guint64 argument_number = 0;

    for (const char *percent = strchr(format, '%'); percent && percent[1];) {
        char *type = nullptr;
        guint64 position = g_ascii_strtoull(percent + 1, &type, 10);

        if (percent[1] != '%')
            argument_number = *type == '$' ? position : argument_number + 1;
        type += strspn(type, "$-0123456789");
        if (*type && strchr("sIL", *type) && marks[percent - format]) {
            memset(marks + (percent - format), SECRET_NONE, type + 1 - percent);
            mark_list_element(search, index, (int)MIN(argument_number, MAX_ARGUMENT_NUMBER + 1));
        }
        percent = strchr(type + (*type != '\0'), '%');
    }
}

/* Marks the USING arguments that fill a marked parameter of the dynamic statement at `index`. */
static void mark_using_arguments(SecretSearch *search, int index, const char *sql, const SecretMark *marks)
{
    for (const char *dollar = strchr(sql, '$'); dollar; dollar = strchr(dollar + 1, '$')) {
        if (marks[dollar - sql] != SECRET_PLACEHOLDER)
            continue;

        guint64 number = g_ascii_strtoull(dollar + 1, nullptr, 10);
        int start = index;

        while (search->enclosing_brackets[start] >= 0)
            start = search->enclosing_brackets[start];

        int keyword = sql_find_keyword(search->tokens, start, (int)search->tokens->len, "using ;");
        if (is_token_in(search, keyword, "using"))
            mark_list_element(search, keyword + 1, (int)MIN(number, MAX_ARGUMENT_NUMBER + 1) - 1);
    }
}

/* Marks the operand at `index`, which completes a secret. Literals that only supply a quote are skipped. */
static void mark_next_operand(SecretSearch *search, int index)
{
    while (get_token(search, index)->kind == SQL_STRING && is_token_in(search, index + 1, "|| ,")) {
        g_autofree char *value = sql_token_get_value(get_token(search, index));

        if (value[strspn(value, "' ")])
            break;
        index += 2;
    }
    if (get_token(search, index)->kind == SQL_STRING) {
        g_autofree char *value = sql_token_get_value(get_token(search, index));

        /* The previous literal contains the whole secret, and this one only terminates it. */
        if (value[0] == ' ' || (value[0] == '\'' && (!value[1] || value[1] == ' ' || value[1] == ';')))
            return;
    }
    mark_expression(search, index, skip_operand(search, index));
}

/* Searches the content of `token`. `index` is its index in the tokens, or -1 for a comment. */
static void mark_nested_secrets(SecretSearch *search, const SqlToken *token, int index)
{
    g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(size_t));
    g_autoptr(GString) content = decode_token(token, offsets);
    size_t length = content->len;
    bool is_literal = token->kind == SQL_STRING;
    int function = is_literal ? search->enclosing_brackets[index] - 1 : -1;
    bool is_concatenated =
        is_literal &&
        (is_token_in(search, index + 1, "||") || get_token(search, index + 1)->kind == SQL_STRING ||
         (is_token_in(search, index + 1, ",") && is_token_in(search, function, "concat")));

    if (is_literal && index == function + 2 && is_token_in(search, function, "set_config") &&
        secret_is_name(content->str, length))
        mark_list_element(search, index, 1);
    if (is_concatenated)
        g_string_append(content, CONCATENATION_PLACEHOLDER);

    g_autofree SecretMark *marks = g_new0(SecretMark, content->len + 1);

    mark_secrets(content->str, search->depth + 1, token->is_unclosed || is_concatenated, marks);
    if (is_concatenated && marks[length])
        mark_next_operand(search, index + (get_token(search, index + 1)->kind == SQL_STRING ? 1 : 2));
    g_string_truncate(content, length);
    if (is_literal && is_token_in(search, function, "format"))
        mark_format_arguments(search, function + 2, content->str, marks);
    if (is_literal)
        mark_using_arguments(search, index, content->str, marks);

    for (size_t i = 0; i < length; i++) {
        size_t start = g_array_index(offsets, size_t, i), end = g_array_index(offsets, size_t, i + 1);

        if (marks[i] == SECRET_VALUE)
            memset(search->marks + (token->start - search->text) + start, SECRET_VALUE, end - start);
    }
}

static void mark_quoted_text_and_comments(SecretSearch *search)
{
    const char *position = search->text, *end = position + strlen(position);
    int index = 0;

    for (SqlToken token; (token = sql_scan_token(position, end)).kind != SQL_END;) {
        if (token.kind == SQL_COMMENT)
            mark_nested_secrets(search, &token, -1);
        else if (token.kind == SQL_STRING || token.kind == SQL_QUOTED_NAME)
            mark_nested_secrets(search, &token, index);
        index += token.kind != SQL_COMMENT;
        position = token.start + token.length;
    }
}

static void mark_by_name(SecretSearch *search)
{
    for (int i = 0; i < (int)search->tokens->len; i++) {
        if (!sql_token_is_name(get_token(search, i)))
            continue;
        if (is_token_in(search, i + 1, "("))
            mark_pgcrypto_arguments(search, i);
        else if (is_secret_name(search, i) || is_credential_option(search, i))
            mark_named_value(search, i);
    }
}

static int *find_enclosing_brackets(const GArray *tokens)
{
    int *brackets = g_new(int, tokens->len + 1);

    for (int i = 0, open = -1; i < (int)tokens->len; i++) {
        brackets[i] = open;
        if (sql_token_is(sql_token_get(tokens, i), "("))
            open = i;
        else if (sql_token_is(sql_token_get(tokens, i), ")") && open >= 0)
            open = brackets[open];
    }
    return brackets;
}

static void mark_secrets(const char *text, int depth, bool is_truncated, SecretMark *marks)
{
    if (depth > MAX_NESTING_DEPTH) {
        memset(marks, SECRET_VALUE, strlen(text));
        return;
    }

    g_autoptr(GArray) tokens = sql_tokenize(text);
    g_autoptr(GHashTable) variables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autofree int *brackets = find_enclosing_brackets(tokens);
    SecretSearch search = {text, marks, tokens, brackets, variables, depth};
    bool is_sql = depth == 0 || is_token_in(&search, 0,
                                            "<< begin declare select insert update delete merge with create "
                                            "alter do call execute perform copy set");

    /* In SQL, "password=name" compares two columns; in any other text, "name" is the password. */
    if (!is_sql)
        secret_mark_in_text(text, is_truncated, marks);
    mark_settings(&search);
    mark_quoted_text_and_comments(&search);
    for (int pass = 0; pass < MAX_VARIABLE_PASSES; pass++) {
        guint variable_count = g_hash_table_size(variables);

        mark_by_name(&search);
        if (g_hash_table_size(variables) == variable_count)
            break;
    }
}

/* With standard_conforming_strings off, \' does not end a literal. The text does not show that setting, so
 * this interpretation is searched too. */
static void mark_secrets_with_backslash_escapes(const char *sql, SecretMark *marks)
{
    g_autofree char *converted = g_strdup(sql);

    for (char *escape = strchr(converted, '\\'); escape && escape[1]; escape = strchr(escape + 2, '\\')) {
        if (escape[1] == '\'')
            escape[0] = '\'';
    }
    if (strcmp(converted, sql) != 0)
        mark_secrets(converted, 0, false, marks);
}

char *sql_redact_passwords(const char *sql)
{
    if (!sql)
        return nullptr;

    size_t length = strlen(sql);
    g_autofree SecretMark *marks = g_new0(SecretMark, length + 1);
    GString *output = g_string_sized_new(length);

    mark_secrets(sql, 0, false, marks);
    mark_secrets_with_backslash_escapes(sql, marks);
    for (size_t i = 0; i < length; i++) {
        if (marks[i] != SECRET_VALUE)
            g_string_append_c(output, sql[i]);
        else if (i == 0 || marks[i - 1] != SECRET_VALUE)
            g_string_append(output, "********");
    }
    return g_string_free(output, FALSE);
}

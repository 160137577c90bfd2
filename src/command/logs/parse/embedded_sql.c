#include "command/logs/parse/embedded_sql.h"

#include "sql/lexer.h"

#define NAME "(?:\"[^\"\\n]{1,63}\"|\\\\\"\\w+\\\\\"|\\w+)"
/* Node.js prints a string with several lines as a concatenation. */
#define SPACE "(?:\\s|' \\+\\s+')"
#define TABLE "(?:only\\s+)?" NAME "(?:\\." NAME ")?"

static const char START_PATTERN[] =
    "(?<![\\w.])(?:update\\s+" TABLE "(?:\\s+as)?(?:\\s+" NAME ")?" SPACE "+set\\s"
    "|(?:insert|merge)\\s+into\\s+" TABLE SPACE
    "*(?:\\(|(?:values|select|as|default|with|(?:\\w+\\s+)?using)\\b)"
    "|delete\\s+from\\s+" TABLE "(?:(?:\\s+as)?(?:\\s+" NAME ")?" SPACE
    "+(?:where|using|returning)\\b|\\s*[];\"'])"
    "|select\\s+(?:[*\"]|\\\\\"|distinct\\s|\\w+[(.,]|\\w+\\s+(?:from|as)\\s)"
    "|with\\s+(?:recursive\\s+)?" NAME
    "\\s*(?:\\([^()]{1,500}\\)\\s*)?as\\s*(?:(?:not\\s+)?materialized\\s*)?\\("
    "|alter\\s+table\\s+(?:if\\s+exists\\s+)?" TABLE
    "\\s+(?:add|drop|alter|rename|set|validate|attach|detach|enable|disable)\\s"
    "|create\\s+(?:unique\\s+)?index\\s[^\\n]{0,100}?\\bon\\s+" TABLE "\\s*(?:\\(|using\\s)"
    "|refresh\\s+materialized\\s+view\\s"
    /* In lower case, these are as likely to be prose. */
    "|(?-i:(?:DROP|CREATE)\\s+(?:TABLE|INDEX|VIEW|TRIGGER|FUNCTION|SCHEMA|MATERIALIZED)|DELETE\\s+FROM|"
    "LOCK\\s+TABLE"
    "|TRUNCATE|REINDEX|VACUUM)\\s+[\\w\"(]|(?-i:CALL)\\s+[\\w.\"]+\\()";

static const char PLACEHOLDER_PATTERN[] =
    "[=<>(,]\\s*(?:\\?(?:[],):;'\"\\s]|$)|\\$\\d|%[s(]|:[a-z_]|@p\\d|@__)";

/* The SQL that may follow an unquoted value outside a list. */
static const char VALUE_END_PATTERN[] =
    "\\n|\\z|,\\s*[\\w\".]+\\s*="
    "|\\s(?:where|and|or)\\s+(?:[(\"]|(?:not|exists)\\s|[\\w.]+\\s*(?:[=<>!(]|(?:is|in|like)\\s))"
    "|\\s(?:returning\\s+[\"*]|limit\\s+\\d|order\\s+by\\s|for\\s+(?:update|share|no|key)\\b)"
    "|\\son\\s+conflict\\b";

/* Keywords that are followed by an operand. */
static const char OPERATOR_KEYWORDS[] =
    "add all alter analyze and any array as attach between by call case cast collate column concurrently "
    "conflict constraint create cross delete detach disable distinct do drop else enable escape except "
    "exists fetch filter for foreign from full function group having if ilike in index inner insert "
    "intersect interval into is join key lateral left like limit lock matched materialized merge no not "
    "nulls of offset on only or order outer over overriding partition primary recursive references "
    "refresh reindex rename returning right schema select set skip table then to trigger truncate type "
    "union unique update using vacuum validate values view when where";

/* Keywords that may follow an operand, and may end a statement. */
static const char TRAILING_KEYWORDS[] =
    "access asc cascade default desc end exclusive first isnull last locked mode "
    "nothing notnull nowait null ordinality precision row rows share time varying zone";

static const char VALUE_KEYWORDS[] =
    "all any array case current_date current_timestamp date default excluded false "
    "interval localtimestamp null select timestamp true with";

static const char CLAUSE_KEYWORDS[] = "for from group order returning select set values where";

typedef struct {
    Slice rest;
    GString *sql;
    size_t complete_length; /* of `sql`, up to its last operand */
    SqlToken previous;
    SqlToken clause; /* the latest of CLAUSE_KEYWORDS outside brackets */
    int depth;       /* of brackets */
    int list_depth;  /* `depth` inside the current list of VALUES or IN, or 0 */
    bool is_after_operand;
    bool is_truncated;
    bool has_placeholders;    /* $1, ? or :name, so its values were not interpolated */
    const char *searched_end; /* of the text that was searched for placeholders */
} Scanner;

/* Returns the start of the first match in `text`, or nullptr. `*regex` caches the compiled `pattern`. */
static const char *find_pattern(GRegex **regex, const char *pattern, Slice text)
{
    g_autoptr(GMatchInfo) match = nullptr;
    int offset = 0;

    if (!*regex)
        *regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_OPTIMIZE, 0, nullptr);
    if (!g_regex_match_full(*regex, text.start, (gssize)slice_length(text), 0, 0, &match, nullptr))
        return nullptr;
    g_match_info_fetch_pos(match, 0, &offset, nullptr);
    return text.start + offset;
}

const char *embedded_sql_find_start(Slice text)
{
    static GRegex *regex;

    return find_pattern(&regex, START_PATTERN, text);
}

static Slice get_text_after(const Scanner *scanner, const SqlToken *token)
{
    return (Slice){token->start + token->length, scanner->rest.end};
}

static SqlToken scan_next_token(Slice text)
{
    return sql_scan_token(text.start, text.end);
}

static bool is_literal(const SqlToken *token)
{
    return token->kind == SQL_STRING || token->kind == SQL_NUMBER || token->kind == SQL_PARAMETER ||
           (token->kind == SQL_SYMBOL && token->start[token->length - 1] == '?');
}

static bool is_operator_keyword(const Scanner *scanner, const SqlToken *token)
{
    SqlToken next = scan_next_token(get_text_after(scanner, token));

    if (sql_token_in(token, "with without at"))
        return !scanner->is_after_operand || sql_token_in(&next, "time ordinality");
    if (sql_token_is(token, "update") && sql_token_in(&scanner->previous, "for key"))
        return false;
    if (sql_token_in(token, "date timestamp timestamptz"))
        return next.kind == SQL_STRING && !scanner->is_after_operand;
    return sql_token_in(token, OPERATOR_KEYWORDS) && !sql_token_in(&scanner->previous, ". ::");
}

static bool can_accept_name(const Scanner *scanner, const SqlToken *token, bool starts_line)
{
    Slice after = get_text_after(scanner, token);
    SqlToken next = scan_next_token(after);
    bool is_adjacent = token->start == scanner->rest.start;
    bool is_label = (slice_peek(after) == ':' && !slice_starts_with(after, "::")) ||
                    (slice_peek(after) == '=' && !scanner->depth && !sql_token_is(&scanner->clause, "set"));

    if (token->kind == SQL_QUOTED_NAME &&
        (memchr(token->start, '\n', token->length) || token->length <= 2 ||
         memchr(token->start + 1, '"', token->length - 2) || (is_adjacent && scanner->is_after_operand)))
        return false;
    if (!scanner->is_after_operand)
        return !is_label || !sql_token_is(&scanner->previous, ",");
    if (is_adjacent)
        return sql_token_is(&scanner->previous, ")"); /* as in "%(name)s" */
    if (is_label || (starts_line && token->length > 1 && g_ascii_isupper(token->start[0]) &&
                     g_ascii_islower(token->start[1])))
        return false;
    if (is_operator_keyword(scanner, token) || sql_token_in(token, TRAILING_KEYWORDS) ||
        sql_token_is(token, "update"))
        return true;

    /* An alias, or a column's type. */
    return !starts_line && !is_literal(&scanner->previous) &&
           (sql_token_in(&next, ", ) ( ;") || sql_token_in(&next, OPERATOR_KEYWORDS) ||
            sql_token_in(&next, TRAILING_KEYWORDS));
}

static bool can_accept_symbol(const Scanner *scanner, const SqlToken *token, bool starts_line)
{
    Slice after = get_text_after(scanner, token);
    bool is_adjacent = token->start == scanner->rest.start;

    if (sql_token_in(token, ") ]"))
        return scanner->depth > 0;
    if (sql_token_is(token, "["))
        return is_adjacent || sql_token_is(&scanner->previous, "array");
    if (sql_token_is(token, "("))
        return !scanner->is_after_operand || scanner->depth || !sql_token_is(&scanner->clause, "where") ||
               is_adjacent;
    if (sql_token_is(token, ":"))
        return !scanner->is_after_operand && g_ascii_isalpha(slice_peek(after));
    if (sql_token_is(token, "."))
        return is_adjacent && !g_ascii_isspace(slice_peek(after));
    if (sql_token_is(token, ","))
        return scanner->depth || !sql_token_is(&scanner->clause, "where");
    if (sql_token_is(token, "/"))
        return scanner->is_after_operand && !starts_line;
    return !strchr("{};\\`#", *token->start) || sql_token_in(token, "#> #>>");
}

static bool can_accept_token(const Scanner *scanner, const SqlToken *token)
{
    bool starts_line = slice_find_byte((Slice){scanner->rest.start, token->start}, '\n');

    if (token->kind == SQL_END || token->is_unclosed)
        return false;
    if (sql_token_is_name(token))
        return can_accept_name(scanner, token, starts_line);
    if (token->kind == SQL_SYMBOL)
        return can_accept_symbol(scanner, token, starts_line);
    return token->kind == SQL_COMMENT || !scanner->is_after_operand;
}

static void accept_token(Scanner *scanner, const SqlToken *token)
{
    Slice after = get_text_after(scanner, token);

    g_string_append_len(scanner->sql, scanner->rest.start, after.start - scanner->rest.start);
    scanner->rest = after;
    if (token->kind == SQL_COMMENT)
        return;
    if (sql_token_is(token, "(") && !scanner->list_depth &&
        (sql_token_in(&scanner->previous, "values in") ||
         (sql_token_is(&scanner->previous, ",") && sql_token_is(&scanner->clause, "values"))))
        scanner->list_depth = scanner->depth + 1;
    scanner->depth += sql_token_in(token, "( [") - sql_token_in(token, ") ]");
    if (scanner->depth < scanner->list_depth || sql_token_in(token, "select with"))
        scanner->list_depth = 0;
    if (!scanner->depth && sql_token_in(token, CLAUSE_KEYWORDS))
        scanner->clause = *token;
    if (token->kind == SQL_SYMBOL)
        scanner->is_after_operand = is_literal(token) || sql_token_in(token, ") ] $") ||
                                    (sql_token_is(token, "*") && !scanner->is_after_operand);
    else
        scanner->is_after_operand = !is_operator_keyword(scanner, token);
    if (scanner->is_after_operand)
        scanner->complete_length = scanner->sql->len;
    scanner->previous = *token;
}

static bool has_placeholders(Scanner *scanner)
{
    static GRegex *regex;

    if (!scanner->has_placeholders && scanner->searched_end <= scanner->rest.start) {
        Slice lines = {scanner->previous.start, scanner->rest.end};
        Slice line = slice_consume_line(&lines);

        scanner->has_placeholders = find_pattern(&regex, PLACEHOLDER_PATTERN, line);
        scanner->searched_end = line.end;
    }
    return scanner->has_placeholders;
}

/* Returns true if the word `token` was used before as the name of a table, alias or column. */
static bool is_known_name(const Scanner *scanner, const SqlToken *token)
{
    const char *end = scanner->sql->str + scanner->sql->len;

    for (const char *found = scanner->sql->str + 1;
         found < end && (found = memmem(found, end - found, token->start, token->length)); found++) {
        if (strchr(" \t\n,(\"", found[-1]) && strchr(" \t\n=\"", found[token->length]))
            return true;
    }
    return false;
}

static bool starts_unquoted_value(Scanner *scanner, const SqlToken *token)
{
    Slice after = get_text_after(scanner, token);
    bool is_in_list = scanner->list_depth && scanner->depth == scanner->list_depth &&
                      sql_token_in(&scanner->previous, "( ,");

    if (!(is_in_list || sql_token_in(&scanner->previous, "= < > <= >= <> != like ilike between")) ||
        has_placeholders(scanner))
        return false;
    if (token->kind == SQL_NUMBER)
        return slice_length(after) > 1 && strchr("-:/@", after.start[0]) && g_ascii_isalnum(after.start[1]);
    if (token->kind == SQL_WORD)
        return slice_peek(after) == '@' ||
               (slice_peek(after) != '(' && !sql_token_in(token, VALUE_KEYWORDS) &&
                !is_known_name(scanner, token));
    return token->kind == SQL_SYMBOL && !sql_token_in(token, "( ) , .") &&
           !(sql_token_in(token, "- +") && g_ascii_isdigit(slice_peek(after)));
}

static void accept_unquoted_value(Scanner *scanner, const SqlToken *first)
{
    static GRegex *regex;
    Slice value = {first->start, first->start};
    const char *limit = scanner->list_depth ? scanner->rest.end
                                            : find_pattern(&regex, VALUE_END_PATTERN,
                                                           (Slice){first->start, scanner->rest.end});

    for (int depth = 0; limit && value.end < limit && *value.end != '\n'; value.end++) {
        depth += (*value.end == '(' || *value.end == '[') - (*value.end == ')' || *value.end == ']');
        if (depth < 0 || (!depth && scanner->list_depth && *value.end == ','))
            break;
    }
    g_string_append_len(scanner->sql, scanner->rest.start, first->start - scanner->rest.start);
    g_string_append_c(scanner->sql, '\'');
    for (const char *cursor = value.start; cursor < value.end; cursor++)
        g_string_append_len(scanner->sql, *cursor == '\'' ? "''" : cursor, *cursor == '\'' ? 2 : 1);
    g_string_append_c(scanner->sql, '\'');
    scanner->rest.start = value.end;
    scanner->previous = (SqlToken){.kind = SQL_STRING, .start = value.start};
    scanner->is_after_operand = true;
    scanner->complete_length = scanner->sql->len;
}

/* Returns true if `token` is a semicolon that another statement follows on the same line. */
static bool separates_statements(const Scanner *scanner, const SqlToken *token)
{
    Slice after = slice_head(get_text_after(scanner, token), 256);

    slice_skip(&after, " ");
    return sql_token_is(token, ";") && embedded_sql_find_start(after) == after.start;
}

static char *consume_statement(Slice *text)
{
    Scanner scanner = {.rest = *text, .sql = g_string_new(nullptr), .searched_end = text->start};
    SqlToken first = scan_next_token(*text), token = first;

    for (;; token = scan_next_token(scanner.rest)) {
        Slice rest = {token.start, text->end};

        scanner.is_truncated = slice_starts_with(rest, "...") || slice_starts_with(rest, "\u2026") ||
                               (token.is_unclosed && !scanner.is_after_operand);
        if (scanner.is_truncated)
            break;
        if (starts_unquoted_value(&scanner, &token))
            accept_unquoted_value(&scanner, &token);
        else if (can_accept_token(&scanner, &token) || separates_statements(&scanner, &token))
            accept_token(&scanner, &token);
        else
            break;
    }

    /* A write must not appear to have no condition because it has syntax that the scanner does not know. */
    scanner.is_truncated |=
        scanner.depth || (sql_token_in(&first, "update delete") && token.kind == SQL_WORD &&
                          sql_token_in(&scanner.clause, "set from") &&
                          !slice_find_byte((Slice){scanner.rest.start, token.start}, '\n'));
    text->start = MAX(scanner.rest.start, text->start + 1);
    g_string_truncate(scanner.sql, scanner.complete_length);
    return g_string_free(g_string_append(scanner.sql, scanner.is_truncated ? " ..." : ""), FALSE);
}

/* Consumes the quote, plus sign and quote with which Node.js continues a string on the next line. */
static bool skip_concatenation(Slice *text, char quote)
{
    Slice rest = *text;

    if (slice_peek(rest) != quote)
        return false;
    rest.start++;
    if (!slice_skip(&rest, " +"))
        return false;
    rest = slice_trim(rest);
    if (slice_peek(rest) != quote)
        return false;
    text->start = rest.start + 1;
    return true;
}

/* Consumes and decodes the rest of a programming language's string literal. Returns nullptr, and consumes
 * nothing, if it has no escapes: the quotes inside such a statement may be unescaped, so only its SQL shows
 * its end. */
static GString *consume_escaped_string(Slice *text, char quote)
{
    g_autoptr(GString) decoded = g_string_new(nullptr);
    Slice rest = *text;
    bool has_escapes = false;

    while (rest.start < rest.end) {
        if (skip_concatenation(&rest, quote)) {
            has_escapes = true;
        } else if (*rest.start == quote) {
            break;
        } else if (slice_length(rest) > 1 && slice_skip(&rest, "\\")) {
            g_string_append_c(decoded, strchr("nrt", *rest.start) ? ' ' : *rest.start);
            rest.start++;
            has_escapes = true;
        } else {
            g_string_append_c(decoded, *rest.start++);
        }
    }
    if (!has_escapes)
        return nullptr;
    *text = rest;
    return g_steal_pointer(&decoded);
}

char *embedded_sql_consume(Slice *text, const char *start)
{
    g_assert(start >= text->start && start < text->end);

    char quote = start > text->start ? start[-1] : '\0';

    text->start = start;

    g_autoptr(GString) decoded =
        quote == '\'' || quote == '"' ? consume_escaped_string(text, quote) : nullptr;
    if (!decoded)
        return consume_statement(text);

    Slice decoded_text = slice_from_gstring(decoded);
    return consume_statement(&decoded_text);
}

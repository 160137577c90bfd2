#include "engine/oracle/safe_migration.h"

#include "base/template.h"
#include "base/text.h"
#include "sql/lexer.h"

#define WORK_BIT(work) (1U << (work))

constexpr unsigned ANY_WORK = G_MAXUINT;

/* A statement, and the range of its tokens that the advice is about. */
typedef struct {
    const GArray *tokens;
    int start;
    int end;
    int match; /* the index at which the form's phrase occurs */
} Clause;

/* A pattern of SQL statements. `name` selects a section of data/advice/long_lock.txt or schema_change.txt. */
typedef struct {
    const char *name;
    unsigned work_mask;  /* the WORK_BIT() of each kind of whole-table work that it matches */
    const char *command; /* the statement's first words */
    const char *phrase;  /* in one of its clauses, outside brackets; or nullptr */
} Form;

static const Form long_lock_forms[] = {
    {"index", ANY_WORK, "create", "index"},
    {"reindex", ANY_WORK, "reindex", nullptr},
    {"refresh", ANY_WORK, "refresh", "view"},
    {"repack", ANY_WORK, "vacuum", nullptr},
    {"repack", ANY_WORK, "cluster", nullptr},
    {"domain", ANY_WORK, "alter domain", nullptr},
    {"column_type", WORK_BIT(WORK_REWRITE), "alter table", "type"},
    {"generated", WORK_BIT(WORK_REWRITE), "alter table", "stored"},
    {"generated", WORK_BIT(WORK_REWRITE), "alter table", "identity"},
    {"default", WORK_BIT(WORK_REWRITE), "alter table", "default"},
    {"generated", WORK_BIT(WORK_REWRITE), "alter table", "add"},
    {"exclusion", WORK_BIT(WORK_INDEX), "alter table", "exclude"},
    {"unique", WORK_BIT(WORK_INDEX), "alter table", "unique"},
    {"unique", WORK_BIT(WORK_INDEX), "alter table", "primary key"},
    {"not_null", WORK_BIT(WORK_SCAN), "alter table", "set not null"},
    {"attach", ANY_WORK, "alter table", "attach partition"},
    {"validate", WORK_BIT(WORK_SCAN), "alter table", "validate constraint"},
    {"constraint", WORK_BIT(WORK_SCAN), "alter table", "foreign key"},
    {"column_constraint", WORK_BIT(WORK_SCAN), "alter table", "add column"},
    {"constraint", WORK_BIT(WORK_SCAN), "alter table", "check"},
    {"not_null", WORK_BIT(WORK_SCAN), "alter table", "primary key"},
    {"column_type", ANY_WORK, "alter table", "type"},
    {"rewrite", WORK_BIT(WORK_REWRITE), "alter", nullptr},
    {"batches", WORK_BIT(WORK_WRITE) | WORK_BIT(WORK_LOOP) | WORK_BIT(WORK_BATCH), nullptr, nullptr},
    {"scan", ANY_WORK, nullptr, nullptr},
};

static const Form schema_change_forms[] = {
    {"rename_table", ANY_WORK, "alter table", "rename to"},
    {"rename", ANY_WORK, "alter", "rename"},
    {"default", ANY_WORK, "alter table", "drop default"},
    {"constraint", ANY_WORK, "alter table", "not null"},
    {"drop", ANY_WORK, "alter table", "drop"},
    {"drop", ANY_WORK, "drop", nullptr},
    {"column_type", ANY_WORK, "alter table", "type"},
    {"constraint", ANY_WORK, "alter table", "add"},
    {"constraint", ANY_WORK, "create unique", nullptr},
    {"other", ANY_WORK, nullptr, nullptr},
};

/* Returns the text of the tokens [start, end), or nullptr if there is none. */
static char *copy_tokens(const GArray *tokens, int start, int end)
{
    if (start < 0 || start >= end || end > (int)tokens->len)
        return nullptr;

    const SqlToken *last = sql_token_get(tokens, end - 1);
    const char *text = sql_token_get(tokens, start)->start;

    return g_strndup(text, last->start + last->length - text);
}

static int skip_phrase(const GArray *tokens, int index, const char *phrase, int word_count)
{
    return sql_tokens_match(tokens, index, phrase) ? index + word_count : index;
}

static int get_statement_end(const GArray *tokens)
{
    return sql_tokens_find_top_level(tokens, 0, (int)tokens->len, ";");
}

/* Returns the index after the table's name in an ALTER TABLE, and 0 for another statement. */
static int find_first_clause(const GArray *tokens)
{
    if (!sql_tokens_match(tokens, 0, "alter table"))
        return 0;

    int index = skip_phrase(tokens, skip_phrase(tokens, 2, "if exists", 2), "only", 1) + 1;

    while (sql_tokens_match(tokens, index, "."))
        index += 2;
    return index;
}

static bool match_form(const Form *form, const GArray *tokens, Clause *clause)
{
    int start = find_first_clause(tokens);
    int end = get_statement_end(tokens);
    bool has_clauses = start > 0;

    if (form->command && !sql_tokens_match(tokens, 0, form->command))
        return false;
    *clause = (Clause){tokens, start, end, start};
    for (; form->phrase && clause->start < end; clause->start = clause->end + 1) {
        clause->end = has_clauses ? sql_tokens_find_top_level(tokens, clause->start, end, ",") : end;
        clause->match = sql_tokens_find_top_level(tokens, clause->start, clause->end, form->phrase);
        if (clause->match < clause->end)
            return true;
    }
    return !form->phrase;
}

/* The last of `forms` matches every statement. */
static const Form *find_form(const Form *forms, unsigned work_mask, const GArray *tokens, Clause *clause)
{
    while (!(forms->work_mask & work_mask) || !match_form(forms, tokens, clause))
        forms++;
    return forms;
}

/* Returns the index of the column that an ADD, ALTER, DROP or RENAME clause names. */
static int find_column(const Clause *clause)
{
    int index = skip_phrase(clause->tokens, clause->start + 1, "column", 1);

    return skip_phrase(clause->tokens, skip_phrase(clause->tokens, index, "if not exists", 3), "if exists",
                       2);
}

/* Returns the index at which the constraints of an ADD COLUMN begin. */
static int find_type_end(const Clause *clause)
{
    static const char *const phrases[] = {"not null", "null",       "default", "constraint", "check",
                                          "unique",   "references", "primary", "generated"};
    int end = clause->end;

    for (size_t i = 0; i < G_N_ELEMENTS(phrases); i++)
        end = sql_tokens_find_top_level(clause->tokens, find_column(clause) + 1, end, phrases[i]);
    return end;
}

static char *copy_default(const Clause *clause)
{
    int start = sql_tokens_find_top_level(clause->tokens, clause->start, clause->end, "default") + 1;

    return copy_tokens(clause->tokens, start,
                       find_type_end(&(Clause){clause->tokens, start - 1, clause->end, 0}));
}

/* Returns the name in "ADD CONSTRAINT name", or else one made from the table's. */
static char *copy_constraint_name(const Clause *clause, const char *table)
{
    g_autofree char *name = g_strconcat(table, "_constraint", nullptr);

    if (sql_tokens_match(clause->tokens, clause->start, "add constraint"))
        return copy_tokens(clause->tokens, clause->start + 2, clause->start + 3);
    return g_strdup(g_strcanon(name, G_CSET_a_2_z G_CSET_DIGITS, '_'));
}

/* Returns the bracketed list of a UNIQUE or PRIMARY KEY, or the column that has it. */
static char *copy_key_columns(const Clause *clause, const char *column)
{
    int start = sql_tokens_find_top_level(clause->tokens, clause->match, clause->end, "(");

    return start < clause->end ? copy_tokens(clause->tokens, start,
                                             sql_tokens_find_closing_bracket(clause->tokens, start) + 1)
                               : g_strdup_printf("(%s)", column);
}

/* Returns the statement with CONCURRENTLY after the word that names the kind of its object. */
static char *insert_concurrently(const Clause *clause)
{
    const GArray *tokens = clause->tokens;
    int index = !sql_tokens_match(tokens, 0, "reindex") ? clause->match
                : sql_tokens_match(tokens, 1, "(")      ? sql_tokens_find_closing_bracket(tokens, 1) + 1
                                                        : 1;
    g_autofree char *head = copy_tokens(tokens, 0, index + 1);
    g_autofree char *tail =
        copy_tokens(tokens, skip_phrase(tokens, index + 1, "concurrently", 1), get_statement_end(tokens));

    return g_strconcat(head ? head : "", " CONCURRENTLY ", tail, nullptr);
}

/* Returns an UPDATE or DELETE of one table up to where a further condition can follow, or nullptr. */
static char *copy_open_condition(const WholeTableOperation *operation, const GArray *tokens)
{
    int end = get_statement_end(tokens);
    int where = sql_tokens_find_top_level(tokens, 0, end, "where");
    bool is_update = sql_tokens_match(tokens, 0, "update");

    if (operation->work != WORK_WRITE || !(is_update || sql_tokens_match(tokens, 0, "delete")) ||
        sql_tokens_find_top_level(tokens, 0, where, is_update ? "from" : "using") < where ||
        sql_tokens_find_top_level(tokens, 0, end, "returning") < end)
        return nullptr;

    g_autofree char *head = copy_tokens(tokens, 0, where);
    g_autofree char *condition = copy_tokens(tokens, where + 1, end);

    return condition ? g_strdup_printf("%s\n      WHERE (%s) AND", head, condition)
                     : g_strconcat(head, "\n      WHERE", nullptr);
}

Advice safe_migration_advise_long_lock(const WholeTableOperation *operation, const char *table,
                                       bool is_earlier_lock)
{
    g_autoptr(GArray) tokens = sql_tokenize(operation->statement);
    Clause clause;
    const Form *form = find_form(long_lock_forms, WORK_BIT(operation->work), tokens, &clause);
    int column_index = find_column(&clause);
    bool is_added = sql_tokens_match(tokens, clause.start, "add");
    bool names_column =
        clause.match > column_index && !sql_tokens_match(tokens, clause.start, "add constraint");
    g_autofree char *alter = copy_tokens(tokens, 0, find_first_clause(tokens));
    g_autofree char *column =
        names_column ? copy_tokens(tokens, column_index, column_index + 1) : g_strdup("<column>");
    g_autofree char *type =
        is_added ? copy_tokens(tokens, column_index + 1, find_type_end(&clause))
                 : copy_tokens(tokens, clause.match + 1,
                               sql_tokens_find_top_level(tokens, clause.match, clause.end, "using"));
    g_autofree char *default_value = copy_default(&clause);
    g_autofree char *constraint = copy_constraint_name(&clause, table);
    g_autofree char *definition = copy_tokens(tokens, clause.match, clause.end);
    g_autofree char *key_columns = copy_key_columns(&clause, column);
    g_autofree char *concurrent = insert_concurrently(&clause);
    g_autofree char *statement = copy_tokens(tokens, 0, get_statement_end(tokens));
    g_autofree char *open_condition = copy_open_condition(operation, tokens);

    /* clang-format off */
    Advice advice = advice_fill("long_lock", TEMPLATE_VALUES(
        form->name, "yes",
        "earlier_lock", template_format_flag(is_earlier_lock),
        "table", table,
        "alter", alter,
        "column", column,
        "new_column", template_format_flag(is_added && names_column),
        "type", type,
        "default_value", default_value,
        "name", constraint,
        "definition", definition,
        "key", sql_tokens_match(tokens, clause.match, "unique") ? "UNIQUE" : "PRIMARY KEY",
        "key_columns", key_columns,
        "concurrent", concurrent,
        "statement", statement,
        "open_condition", open_condition));
    /* clang-format on */
    g_autofree char *spaced_fix = advice.fix;

    /* Each section of the template that does not apply leaves a space. */
    advice.fix = text_to_single_line(spaced_fix, 0);
    return advice;
}

Advice safe_migration_advise_schema_change(const char *sql, const char *sqlstate)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    Clause clause;
    const char *form = find_form(schema_change_forms, ANY_WORK, tokens, &clause)->name;
    int first_clause = find_first_clause(tokens);
    g_autofree char *statement = copy_tokens(tokens, 0, get_statement_end(tokens));
    g_autofree char *old_name = copy_tokens(tokens, first_clause - 1, first_clause);
    g_autofree char *new_name = copy_tokens(tokens, clause.end - 1, clause.end);

    if (g_strcmp0(sqlstate, "0A000") == 0)
        form = "cached_plan";
    return advice_fill("schema_change",
                       TEMPLATE_VALUES(form, "yes", "statement", statement, "old_name",
                                       first_clause > 0 ? old_name : nullptr, "new_name", new_name));
}

#include "command/logs/report/scenario_export.h"

#include "base/template.h"
#include "base/text.h"
#include "command/logs/report/masked_statement.h"
#include "command/logs/report/needed_rows.h"
#include "scenario/scenario_writer.h"
#include "sql/mask.h"
#include "sql/quote.h"
#include "waitgraph/wait_format.h"

typedef struct {
    GString *output;
    Placeholders *placeholders;   /* nullptr to keep the values */
    const char *rejection_reason; /* see IncidentSample; nullptr while the scenario can be saved */
    bool has_every_begin;
    RowConditions *rows; /* receives the rows that the statements need; nullptr until the values are final */
    const GPtrArray *cycle;
} ScenarioWriter;

static void check_statement(ScenarioWriter *writer, const char *sql)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);

    if (writer->placeholders && sql_find_ambiguous_quoting(sql))
        writer->rejection_reason = "quotes";
    for (int i = 0; i < (int)tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, i);

        /* A backslash would start a psql command. */
        if (token->is_unclosed || sql_token_is(token, "\\"))
            writer->rejection_reason = "truncated";
        else if (token->kind == SQL_PARAMETER && !sql_token_in(sql_token_get(tokens, 0), "prepare create"))
            writer->rejection_reason = "parameters";
    }
}

static void record_rows(const ScenarioWriter *writer, const char *sql, int pid)
{
    row_conditions_add_statement(writer->rows, sql, pid);
    for (guint i = 0; i < writer->cycle->len; i++) {
        const WaitEdge *edge = writer->cycle->pdata[i];
        bool is_in_routine = edge->relation && edge->via && strcmp(edge->via, WAIT_VIA_FOREIGN_KEY) != 0;
        g_autofree char *table = is_in_routine ? sql_quote_name(edge->relation) : nullptr;

        if (table)
            row_conditions_add_guesses(writer->rows, sql, table);
    }
}

static void write_statement(ScenarioWriter *writer, const char *sql, int pid)
{
    size_t start = writer->output->len;
    g_autofree char *redacted = writer->placeholders ? nullptr : sql_redact_passwords(sql);

    check_statement(writer, sql);
    masked_statement_append(writer->output, redacted ? redacted : sql, writer->placeholders);
    if (writer->rows)
        record_rows(writer, writer->output->str + start, pid);
}

static bool starts_with_keyword(const char *sql, const char *choices)
{
    SqlToken first = sql_scan_token(sql, sql + strlen(sql));

    return sql_token_in(&first, choices);
}

static void write_actor(ScenarioWriter *writer, const Transaction *transaction)
{
    guint count = transaction->statements->len;
    bool is_block = transaction->has_begin || count > 1;
    g_autofree char *name = g_strdup_printf("p%d", transaction->pid);

    scenario_writer_append_directive(writer->output, "actor", name);
    if (is_block && !starts_with_keyword(transaction_get_statement(transaction, 0)->sql, "begin start"))
        g_string_append(writer->output, "BEGIN;\n");
    for (guint i = 0; i < count; i++) {
        if (!transaction_get_statement(transaction, i)->is_rolled_back)
            write_statement(writer, transaction_get_statement(transaction, i)->sql, transaction->pid);
    }
    if (is_block &&
        !starts_with_keyword(transaction_get_statement(transaction, count - 1)->sql, "commit end"))
        g_string_append(writer->output, "COMMIT;\n");
}

/* Replaces the writer's output. */
static void write_actors(ScenarioWriter *writer, const IncidentSample *sample)
{
    g_string_truncate(writer->output, 0);
    for (guint i = 0; i < sample->edges->len; i++) {
        const WaitEdge *edge = sample->edges->pdata[i];
        const Transaction *transaction = transaction_find(sample->transactions, edge->waiter->pid);

        if (cause_is_queued_waiter(sample->edges, i))
            continue;
        if (transaction)
            write_actor(writer, transaction);
        else
            writer->rejection_reason = "statements";
        writer->has_every_begin &= transaction && transaction->has_begin;
    }
}

void scenario_export_write(IncidentSample *sample, bool keeps_values)
{
    g_autoptr(GString) actors = g_string_new(nullptr);
    g_autoptr(Placeholders) placeholders = keeps_values ? nullptr : placeholders_new();
    g_auto(RowConditions) rows = row_conditions_new();
    ScenarioWriter writer = {
        .output = actors, .placeholders = placeholders, .has_every_begin = true, .cycle = sample->edges};

    write_actors(&writer, sample);
    if (writer.rejection_reason) {
        sample->rejection_reason = writer.rejection_reason;
        return;
    }
    if (placeholders) {
        placeholders_assign(placeholders);
        sample->placeholder_count = placeholders_get_count(placeholders);
    }

    /* The first pass only checked the statements and recorded their values. */
    writer.rows = &rows;
    write_actors(&writer, sample);

    g_autofree char *header = template_get_part("advice/logs.txt", "scenario");
    g_autofree char *rows_sql = needed_rows_format_sql(&rows);
    g_autofree char *location = text_to_single_line(sample->location, 0);
    sample->scenario =
        template_fill(header, TEMPLATE_VALUES("location", location, "has_placeholders",
                                              template_format_flag(sample->placeholder_count),
                                              "has_every_begin", template_format_flag(writer.has_every_begin),
                                              "rows", rows_sql, "actors", actors->str));
}

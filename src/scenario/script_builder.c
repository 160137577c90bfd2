#include "scenario/script_builder.h"

#include <string.h>

typedef struct {
    SourceLocation location;
    int condition_index;  /* the branch item whose target is still unknown; -1 after \else */
    int last_exit_jump;   /* the jumps to \endif, chained through their targets; -1 for none */
    SqlSplitter splitter; /* its state at the \if, which each \elif and \else restores */
} Branch;

ScriptBuilder script_builder_new(Script *script)
{
    return (ScriptBuilder){
        .script = script,
        .parts = g_string_new(nullptr),
        .branches = g_array_new(FALSE, FALSE, sizeof(Branch)),
    };
}

void script_builder_clear(ScriptBuilder *builder)
{
    g_string_free(builder->parts, TRUE);
    g_array_unref(builder->branches);
}

void script_builder_extend(ScriptBuilder *builder, const char *start, const char *end)
{
    builder->span = (SqlSpan){builder->span.start ? builder->span.start : start, end};
}

static void move_span_to_item(ScriptBuilder *builder, Item *item)
{
    item->text = script_copy_string(builder->script, builder->span.start, builder->span.end);
    item->has_variables = builder->has_variables;
    builder->span = (SqlSpan){};
    builder->has_variables = false;
}

static void append_part(ScriptBuilder *builder, const char *text)
{
    g_string_append_printf(builder->parts, "%s%s", builder->parts->len && *text ? "\n" : "", text);
}

/* Clears the last statement's `shares_message_with_next`: in "a \; ;" no statement follows "a" in the same
 * message. */
static void unjoin_last_statement(Script *script)
{
    for (int i = (int)script->items->len - 1; i >= 0; i--) {
        if (script_get_item(script, i)->kind == ITEM_STATEMENT) {
            script_get_item(script, i)->shares_message_with_next = false;
            return;
        }
    }
}

Item *script_builder_end_statement(ScriptBuilder *builder, Item ending)
{
    Script *script = builder->script;
    bool repeats_previous = ending.repeats_previous && script_get_statement_count(script) > 0;

    builder->splitter = (SqlSplitter){};
    if (!builder->has_open_statement && !builder->has_parts && !repeats_previous) {
        if (!ending.shares_message_with_next && builder->is_joined_to_next)
            unjoin_last_statement(script);
        builder->is_joined_to_next &= ending.shares_message_with_next;
        return nullptr;
    }
    move_span_to_item(builder, &ending);
    ending.location = builder->has_open_statement ? builder->location : ending.location;

    ScriptSource source = {ending.text, ending.location};

    if (builder->parts->len > 0) {
        append_part(builder, ending.text);
        source.text =
            script_copy_string(script, builder->parts->str, builder->parts->str + builder->parts->len);
        g_string_truncate(builder->parts, 0);
    } else if (!builder->has_open_statement && script_get_statement_count(script) > 0) {
        source.text = script_get_source(script, script_get_statement_count(script) - 1);
    }
    builder->has_open_statement = false;
    builder->is_joined_to_next = ending.shares_message_with_next;
    builder->has_parts &= (int)builder->branches->len > builder->parts_branch_depth;
    return script_add_statement(script, ending, source);
}

static void flush_span(ScriptBuilder *builder)
{
    Item part = {.kind = ITEM_TEXT};
    int depth = (int)builder->branches->len;

    if (!builder->span.start)
        return;
    move_span_to_item(builder, &part);
    append_part(builder, part.text);
    script_add_item(builder->script, part);
    builder->parts_branch_depth = builder->has_parts ? MIN(builder->parts_branch_depth, depth) : depth;
    builder->has_parts = true;
}

int script_builder_add_item(ScriptBuilder *builder, Item item)
{
    flush_span(builder);
    return script_add_item(builder->script, item);
}

static int add_condition(ScriptBuilder *builder, const char *condition, SourceLocation location)
{
    return script_builder_add_item(builder,
                                   (Item){.kind = ITEM_BRANCH, .text = condition, .location = location});
}

void script_builder_add_if(ScriptBuilder *builder, const char *condition, SourceLocation location)
{
    Branch branch = {location, add_condition(builder, condition, location), -1, builder->splitter};

    g_array_append_val(builder->branches, branch);
}

static Branch *get_innermost_branch(const ScriptBuilder *builder, int outer_branch_count)
{
    int count = (int)builder->branches->len;

    return count > outer_branch_count ? &g_array_index(builder->branches, Branch, count - 1) : nullptr;
}

/* Sets the target of a branch or jump to the next item to be added, and returns its previous target. */
static int patch_jump_target(Script *script, int item_index)
{
    int previous_target = script_get_item(script, item_index)->target;

    script_get_item(script, item_index)->target = (int)script->items->len;
    return previous_target;
}

bool script_builder_add_else(ScriptBuilder *builder, const char *condition, SourceLocation location,
                             int outer_branch_count, GError **error)
{
    Branch *branch = get_innermost_branch(builder, outer_branch_count);
    const char *name = condition ? "\\elif" : "\\else";

    if (!branch)
        return error_set_at_location(error, location, "add the \\if, or remove an \\endif above",
                                     "%s has no \\if", name);
    if (branch->condition_index < 0)
        return error_set_at_location(error, location, "\\else comes last, and once",
                                     "%s follows the \\else of line %d's \\if", name, branch->location.line);
    branch->last_exit_jump =
        script_builder_add_item(builder, (Item){.kind = ITEM_JUMP, .target = branch->last_exit_jump});
    patch_jump_target(builder->script, branch->condition_index);
    branch->condition_index = condition ? add_condition(builder, condition, location) : -1;
    builder->splitter = branch->splitter;
    return true;
}

bool script_builder_add_endif(ScriptBuilder *builder, SourceLocation location, int outer_branch_count,
                              GError **error)
{
    Branch *branch = get_innermost_branch(builder, outer_branch_count);

    if (!branch)
        return error_set_at_location(error, location, "add the \\if, or remove this line",
                                     "\\endif has no \\if");
    flush_span(builder);
    if (branch->condition_index >= 0)
        patch_jump_target(builder->script, branch->condition_index);
    for (int jump = branch->last_exit_jump; jump >= 0;)
        jump = patch_jump_target(builder->script, jump);
    g_array_set_size(builder->branches, builder->branches->len - 1);
    builder->parts_branch_depth = MIN(builder->parts_branch_depth, (int)builder->branches->len);
    return true;
}

bool script_builder_finish(ScriptBuilder *builder, int outer_branch_count, GError **error)
{
    const Branch *branch = get_innermost_branch(builder, outer_branch_count);

    if (builder->has_open_statement && builder->splitter.parenthesis_depth > 0)
        return error_set_at_location(error, builder->location, "add the missing )",
                                     "a parenthesis in this statement is never closed");
    if (builder->has_open_statement && builder->splitter.block_depth > 0)
        return error_set_at_location(error, builder->location, "close it with END",
                                     "the BEGIN ATOMIC in this statement is never closed");
    if (branch)
        return error_set_at_location(error, branch->location,
                                     "add \\endif before the end of this actor or file",
                                     "this \\if is never closed");
    script_builder_end_statement(builder, (Item){.location = builder->location});
    return true;
}

/* Builds a Script from the tokens and meta-commands of psql input, in input order. A meta-command inside a
 * statement splits its text into parts; each part before the last becomes an ITEM_TEXT. */
#pragma once

#include "scenario/script_items.h"
#include "sql/split.h"

typedef struct {
    Script *script; /* not owned */
    SqlSplitter splitter;
    SqlSpan span;            /* the tokens since the last item */
    bool has_variables;      /* `span` has a variable reference or an escaped colon */
    bool has_open_statement; /* a statement has begun, at `location` */
    bool has_parts;          /* on some branch, ITEM_TEXT items may still lack their semicolon */
    int parts_branch_depth;  /* a semicolon nested in at most this many \if blocks terminates those items on
                                every branch */
    bool is_joined_to_next;  /* the last statement ended in "\;" */
    SourceLocation location;
    GString *parts;   /* the open statement's text before `span` */
    GArray *branches; /* the open \if blocks */
} ScriptBuilder;

[[nodiscard]] ScriptBuilder script_builder_new(Script *script);
void script_builder_clear(ScriptBuilder *builder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ScriptBuilder, script_builder_clear)

/* Adds [start, end) to the open statement. The text must stay valid until the next item is added. */
void script_builder_extend(ScriptBuilder *builder, const char *start, const char *end);

/* Ends the open statement and returns its item, or nullptr if there is no statement. `ending` supplies
 * `shares_message_with_next`, `repeats_previous`, `gset`, and the location if no statement is open. */
Item *script_builder_end_statement(ScriptBuilder *builder, Item ending);

/* Adds an item other than a statement, possibly in the middle of one, and returns its index. */
int script_builder_add_item(ScriptBuilder *builder, Item item);

void script_builder_add_if(ScriptBuilder *builder, const char *condition, SourceLocation location);

/* Adds an \elif, or an \else if `condition` is nullptr. The first `outer_branch_count` open blocks belong to
 * an including file. */
[[nodiscard]] bool script_builder_add_else(ScriptBuilder *builder, const char *condition,
                                           SourceLocation location, int outer_branch_count, GError **error);
[[nodiscard]] bool script_builder_add_endif(ScriptBuilder *builder, SourceLocation location,
                                            int outer_branch_count, GError **error);

/* Call at the end of a file or section. Ends a last statement that has no semicolon, and fails if a
 * parenthesis, a BEGIN ATOMIC body or an \if block after the first `outer_branch_count` is still open. */
[[nodiscard]] bool script_builder_finish(ScriptBuilder *builder, int outer_branch_count, GError **error);

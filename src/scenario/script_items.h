/* The representation of a Script. Private to src/scenario. */
#pragma once

#include "scenario/script.h"
#include "sql/lexer.h"

/* A script is an array of items, the instructions that a ScriptCursor executes. */
typedef enum : uint8_t {
    ITEM_TEXT,      /* the part of a statement that comes before a meta-command */
    ITEM_STATEMENT, /* the last or only part of a statement, which sends it */
    ITEM_SET,
    ITEM_UNSET,
    ITEM_BRANCH, /* jumps to `target` if the condition is false */
    ITEM_JUMP,
} ItemKind;

typedef struct {
    const char *text; /* SQL, or a meta-command's arguments as written */
    const char *gset; /* the arguments of the \gset that ends the statement; else nullptr */
    const char *step; /* the name of its .spec step, or nullptr */
    const char *copy_data;
    SourceLocation location;
    ItemKind kind;
    int target; /* a statement's index; for a branch or jump, the index of the destination item */
    bool has_variables;
    bool shares_message_with_next; /* the next statement is sent in the same message */
    bool repeats_previous; /* ended by \g or \gset, which resend the previous statement if `text` is empty */
} Item;

/* A statement's whole text, before variable expansion. */
typedef struct {
    const char *text;
    SourceLocation location;
} ScriptSource;

struct Script {
    GArray *items;   /* Item */
    GArray *sources; /* ScriptSource, one for each statement */
    GStringChunk *strings;
};

[[nodiscard]] Script *script_new(void);
Script *script_ref(Script *script);
void script_unref(Script *script); /* may be nullptr */

/* Returns a copy of [start, end) that `script` owns. */
const char *script_copy_string(Script *script, const char *start, const char *end);

/* Appends `item` and returns its index. */
int script_add_item(Script *script, Item item);

/* Appends a statement whose whole text is `source`. The item is valid until the next is added. */
Item *script_add_statement(Script *script, Item item, ScriptSource source);

/* Appends the statements of `sql`, without variable expansion, joined into one protocol message. `location`
 * is that of the start of `sql`. */
[[nodiscard]] bool script_add_block(Script *script, const char *sql, SourceLocation location,
                                    const char *step, GError **error);

static inline Item *script_get_item(const Script *script, int index)
{
    return &g_array_index(script->items, Item, index);
}

/* Sets `error` for the unterminated string, identifier or comment at `start`. Always returns false. */
bool script_set_unclosed_error(const char *start, SourceLocation location, GError **error);

/* Rejects a word that contains a no-break or zero-width space, which the server would parse as a letter.
 * `location` is that of `text_start`, which precedes `token` in the same text. */
[[nodiscard]] bool script_reject_unicode_space(const SqlToken *token, SourceLocation location,
                                               const char *text_start, GError **error);

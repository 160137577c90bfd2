/* Reads files as psql does. Each comment goes to a callback, which may redirect the following SQL to another
 * script. */
#pragma once

#include "scenario/script_builder.h"

typedef struct ScriptReader ScriptReader;

typedef struct {
    SqlToken token;
    SourceLocation location;
    bool is_on_own_line;             /* only whitespace precedes it */
    bool ignores_unknown_directives; /* its file is included or a --setup file, and may use "@" for other
                                        purposes */
} ScriptComment;

typedef bool CommentHandler(ScriptReader *reader, const ScriptComment *comment, GError **error);

struct ScriptReader {
    ScriptBuilder builder;
    GStringChunk *file_names; /* not owned */
    GPtrArray *input_paths;   /* not owned; receives the path of each file that is read */
    CommentHandler *on_comment;
    void *owner; /* user data for `on_comment` */
    bool ignores_unknown_directives;
    int file_count; /* the files included so far */
};

/* The state of one file that is being read. */
typedef struct SourceReader {
    ScriptReader *reader;
    const struct SourceReader *includer; /* nullptr for the outermost */
    const char *real_path;               /* detects include cycles */
    const char *text, *position, *end;
    const char *location_position; /* the byte that `location` refers to */
    SourceLocation location;
    int outer_branch_count;    /* the number of open \if blocks in the including files */
    GArray *quit_jumps;        /* the jumps of \q, which target the end of the file */
    SqlToken suspicious_token; /* the first quoted token that appears to contain whole statements */
} SourceReader;

/* Appends the file at `path` to the reader's current script. `text` replaces its contents unless it is
 * nullptr. */
[[nodiscard]] bool script_reader_read_file(ScriptReader *reader, const char *path, const char *text,
                                           GError **error);

/* Finishes the current script, and appends further input to `script`. */
[[nodiscard]] bool script_reader_switch_script(ScriptReader *reader, Script *script, GError **error);

/* The following are for meta_command.c. */

/* Reads the file at `path` for an \i or \ir at `location`. */
[[nodiscard]] bool source_reader_include(SourceReader *source, const char *path, SourceLocation location,
                                         GError **error);
/* Adds the jump for a \q. */
void source_reader_quit(SourceReader *source);
/* Like script_builder_end_statement, and also reads the rows of a COPY ... FROM stdin. */
[[nodiscard]] bool source_reader_end_statement(SourceReader *source, Item ending, GError **error);

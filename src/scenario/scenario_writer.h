/* Writes a SQL scenario. Text from a program or a log passes through these functions, so that none of it can
 * become a directive when the scenario is read again. */
#pragma once

#include <glib.h>

#include "sql/lexer.h"

/* Called for each token of a statement. Returns true if it appended a replacement for `token` to `out`, and
 * false to keep the token. */
typedef bool TokenRewriter(GString *out, const SqlToken *token, void *context);

typedef struct {
    bool collapses_whitespace;    /* write one space between tokens, instead of the original whitespace */
    TokenRewriter *rewrite_token; /* may be nullptr */
    void *context;                /* passed to `rewrite_token` */
} SqlWriteOptions;

/* Appends a blank line and "-- @NAME ARGUMENT", with `argument` joined into one line. */
void scenario_writer_append_directive(GString *out, const char *name, const char *argument);

/* Appends "-- LABEL TEXT", with `text` joined into one line. `label` must not start with "@". */
void scenario_writer_append_comment(GString *out, const char *label, const char *text);

/* Appends `sql` without its comments and without a final semicolon. `options` may be nullptr. */
void scenario_writer_append_sql(GString *out, const char *sql, const SqlWriteOptions *options);

/* Like scenario_writer_append_sql, followed by a semicolon and a newline. */
void scenario_writer_append_statement(GString *out, const char *sql, const SqlWriteOptions *options);

/* Appends the contents of the file at `path`, or an \ir of its absolute path if copying would change its
 * meaning. `is_scenario` is true for a scenario file, and false for a --setup file. */
[[nodiscard]] bool scenario_writer_append_file(GString *out, const char *path, bool is_scenario,
                                               GError **error);

/* Writes `text` to the --save path, as output_file_write does. Only the owner may read the file, because a
 * saved scenario holds an application's values. */
[[nodiscard]] bool scenario_writer_save(const char *path, const char *text, GError **error);

/* Splits SQL into statements, at semicolons outside parentheses and outside BEGIN ATOMIC bodies. */
#pragma once

#include "sql/lexer.h"

/* Must be zeroed at the start of each statement. */
typedef struct {
    int parenthesis_depth; /* nesting depth */
    int block_depth;       /* nesting depth of BEGIN ATOMIC, and of CASE inside it */
    bool is_after_begin;
} SqlSplitter;

/* Processes the statement's next token, which must not be a comment. Returns true if it is the terminating
 * semicolon. */
bool sql_splitter_is_terminator(SqlSplitter *splitter, const SqlToken *token);

/* The range from a statement's first token to the end of its last. `start` is NULL if there is no
 * statement. */
typedef struct {
    const char *start;
    const char *end;
} SqlSpan;

/* Returns the first non-empty statement in [cursor, end). The next one is found from its end. */
SqlSpan sql_split_next(const char *cursor, const char *end);

/* A tolerant SQL lexer. It accepts any bytes, including a statement that is truncated inside a literal. */
#pragma once

#include <glib.h>

typedef enum {
    SQL_END,
    SQL_WORD,        /* keyword or plain name */
    SQL_QUOTED_NAME, /* "name" */
    SQL_STRING,      /* '...', E'...', $tag$...$tag$ */
    SQL_NUMBER,
    SQL_PARAMETER, /* $1 */
    SQL_SYMBOL,    /* an operator, "::", or one character of punctuation */
    SQL_COMMENT,
} SqlTokenKind;

/* Points into the lexed text. */
typedef struct {
    SqlTokenKind kind;
    const char *start;
    size_t length;
    bool is_unclosed; /* the text ended inside this string, name or comment */
} SqlToken;

/* Returns the first token in [cursor, end), including comments. The next token is found from start +
 * length. */
SqlToken sql_scan_token(const char *cursor, const char *end);

/* Returns all tokens of `sql` except comments. An SQL_END token follows the last element, outside `len`.
 * The caller owns the array, which points into `sql`. */
[[nodiscard]] GArray *sql_tokenize(const char *sql);

/* Returns the token at `index` of sql_tokenize(), or an SQL_END token if `index` is out of range. */
const SqlToken *sql_token_get(const GArray *tokens, int index);

/* Returns true if `token` is the keyword `text`, in any letter case, or that symbol. */
bool sql_token_is(const SqlToken *token, const char *text);

/* Returns true if `token` is one of the space-separated keywords or symbols in `choices`. */
bool sql_token_in(const SqlToken *token, const char *choices);

/* Returns true if the space-separated keywords or symbols of `phrase` occur consecutively from `index`. */
bool sql_tokens_match(const GArray *tokens, int index, const char *phrase);

/* Returns the first index at which `phrase` matches, or -1. */
int sql_tokens_find(const GArray *tokens, const char *phrase);

/* Returns the index of the bracket that closes the one at `index`, or tokens->len if there is none. */
int sql_tokens_find_closing_bracket(const GArray *tokens, int index);

/* Returns the first index in [start, end) outside brackets at which `phrase` matches, or `end`. */
int sql_tokens_find_top_level(const GArray *tokens, int start, int end, const char *phrase);

bool sql_token_is_name(const SqlToken *token);

/* Returns a name as the server folds it, a literal's content, or any other token's text. The caller owns
 * it. */
[[nodiscard]] char *sql_token_get_value(const SqlToken *token);

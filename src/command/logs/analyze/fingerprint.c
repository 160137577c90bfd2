#include "command/logs/analyze/fingerprint.h"

#include "sql/lexer.h"

constexpr int MAX_DISTINCT_TOKENS = 128;
constexpr int TRUNCATED_LENGTH = 1023;
constexpr int MAX_CHARACTER_BYTES = 4;

static bool is_value(const SqlToken *token)
{
    if (token->kind == SQL_WORD)
        return (token->length == 4 && sql_token_in(token, "null true")) ||
               (token->length == 5 && sql_token_is(token, "false")) ||
               (token->length == 7 && sql_token_is(token, "default"));
    return token->kind == SQL_STRING || token->kind == SQL_NUMBER || token->kind == SQL_PARAMETER;
}

static guint64 hash_token(const SqlToken *token)
{
    guint64 hash = HASH_START;

    for (size_t i = 0; i < token->length; i++)
        hash = hash_add(hash, (guchar)token->start[i] | 0x20U);
    return hash;
}

/* Hashes only the first occurrence of each token, so that lists of any kind and length have one
 * fingerprint. */
static guint64 hash_distinct_tokens(Slice sql, bool stops_at_value)
{
    guint64 token_hashes[MAX_DISTINCT_TOKENS], fingerprint = HASH_START;
    int count = 0;
    bool is_after_operand = false;

    for (SqlToken token;
         (token = sql_scan_token(sql.start, sql.end)).kind != SQL_END && count < MAX_DISTINCT_TOKENS;
         sql.start = token.start + token.length) {
        if (token.kind == SQL_COMMENT)
            continue;

        bool is_constant = is_value(&token),
             is_single_character = token.kind == SQL_SYMBOL && token.length == 1;
        bool is_ignored = is_single_character &&
                          (strchr("(),;?", *token.start) || (*token.start == '-' && !is_after_operand));

        if (stops_at_value && (is_constant || token.start + token.length == sql.end))
            break;
        is_after_operand = token.kind != SQL_SYMBOL || *token.start == ')';
        if (is_constant || is_ignored)
            continue;

        int first_index = 0;
        token_hashes[count] = hash_token(&token);
        while (token_hashes[first_index] != token_hashes[count])
            first_index++;
        if (first_index == count)
            fingerprint = hash_mix(fingerprint, token_hashes[count++]);
    }
    return fingerprint;
}

guint64 fingerprint_compute(Slice sql)
{
    return hash_distinct_tokens(sql, false);
}

bool fingerprint_may_be_truncated(Slice sql)
{
    return slice_length(sql) > TRUNCATED_LENGTH - MAX_CHARACTER_BYTES &&
           slice_length(sql) <= TRUNCATED_LENGTH;
}

guint64 fingerprint_compute_prefix(Slice sql)
{
    return hash_distinct_tokens(sql, true);
}

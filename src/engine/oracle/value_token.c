#include "engine/oracle/value_token.h"

#include <string.h>

#include "base/text.h"

constexpr gsize MIN_BASE64_LENGTH = 10;
constexpr gsize EPOCH_SECONDS_DIGITS = 10;
constexpr gsize EPOCH_NANOSECONDS_DIGITS = 19;
constexpr gint64 MAX_EPOCH_DISTANCE_US = G_TIME_SPAN_DAY * 365 * 10;

#define BASE64_SYMBOLS "+/-_=.$"

/* Returns the length of a decimal point with its digits, or 0. */
static gsize match_fraction(const char *text)
{
    return text_match_digit_pattern(text, ".9") ? 1 + strspn(text + 1, G_CSET_DIGITS) : 0;
}

/* Returns the number that the first `count` digits of `text` form, with zeros after its last digit. */
static gint64 parse_digits(const char *text, gsize count)
{
    gint64 number = 0;

    for (gsize i = 0; i < count; i++)
        number = number * 10 + (g_ascii_isdigit(*text) ? *text++ - '0' : 0);
    return number;
}

static void add_fraction(ValueToken *token)
{
    gsize length = match_fraction(token->start + token->length);

    token->time_us += length ? parse_digits(token->start + token->length + 1, 6) : 0;
    token->resolution_us = token->time_us % G_USEC_PER_SEC ? G_TIME_SPAN_MILLISECOND : G_USEC_PER_SEC;
    token->length += length;
}

static bool read_timestamp(ValueToken *token)
{
    const char *text = token->start;

    token->length = text_match_digit_pattern(text, "9999-99-99T99:99:99");
    if (!token->length)
        return false;

    g_autoptr(GDateTime) time = g_date_time_new_utc(
        (int)parse_digits(text, 4), (int)parse_digits(text + 5, 2), (int)parse_digits(text + 8, 2),
        (int)parse_digits(text + 11, 2), (int)parse_digits(text + 14, 2), (double)parse_digits(text + 17, 2));

    if (!time)
        return false;
    token->time_us = g_date_time_to_unix(time) * G_USEC_PER_SEC;
    add_fraction(token);
    return true;
}

/* Reads seconds, milliseconds, microseconds or nanoseconds since 1970. */
static bool read_epoch_time(ValueToken *token)
{
    const char *text = token->start;
    gsize length = strspn(text, G_CSET_DIGITS);

    if (length < EPOCH_SECONDS_DIGITS || length > EPOCH_NANOSECONDS_DIGITS ||
        (length - EPOCH_SECONDS_DIGITS) % 3 != 0 || g_ascii_isalpha(text[length]))
        return false;
    token->time_us = parse_digits(text, EPOCH_SECONDS_DIGITS + 6);
    token->length = length;
    if (length > EPOCH_SECONDS_DIGITS) {
        token->length += match_fraction(text + length);
        token->resolution_us = token->time_us % G_USEC_PER_SEC ? G_TIME_SPAN_MILLISECOND : G_USEC_PER_SEC;
    } else {
        add_fraction(token);
    }
    return ABS(token->time_us - g_get_real_time()) < MAX_EPOCH_DISTANCE_US;
}

/* Returns the length of the prefix that consists of letters, digits and `symbols`. With so many characters,
 * strspn() would build a table in each call. */
static gsize get_word_length(const char *text, const char *symbols)
{
    gsize length = 0;

    while (g_ascii_isalnum(text[length]) || (text[length] && strchr(symbols, text[length])))
        length++;
    return length;
}

/* The symbols of base64 fall at random positions, so they must not split it. */
static gsize match_base64(const char *text)
{
    gsize length = get_word_length(text, BASE64_SYMBOLS);
    bool has_lower_case = false;
    bool has_upper_case = false;

    for (gsize i = 0; i < length; i++) {
        has_lower_case |= g_ascii_islower(text[i]);
        /* A capitalized word is no evidence. */
        has_upper_case |= g_ascii_isupper(text[i]) && (i > 0 || !g_ascii_islower(text[1]));
    }
    return length >= MIN_BASE64_LENGTH && has_lower_case && has_upper_case ? length : 0;
}

static gsize match_word(const char *text, bool follows_base64_character)
{
    gsize length = text_match_digit_pattern(text, "ffffffff-ffff-ffff-ffff-ffffffffffff");

    if (length == 0 && !follows_base64_character)
        length = match_base64(text);
    if (length > 0)
        return length;
    length = text_match_digit_pattern(text, "99:99:99");
    if (length > 0)
        return length + match_fraction(text + length);
    length = get_word_length(text, "");
    return length > 0 && strspn(text, G_CSET_DIGITS) == length ? length + match_fraction(text + length)
                                                               : length;
}

bool value_token_next(const char *text, ValueToken *token)
{
    const char *start = token->start ? token->start + token->length : text;

    if (!*start)
        return false;
    *token = (ValueToken){.start = start, .kind = VALUE_TOKEN_TIME};
    if (read_timestamp(token) || read_epoch_time(token))
        return true;

    gsize length =
        match_word(start, start > text && (g_ascii_isalnum(start[-1]) || strchr(BASE64_SYMBOLS, start[-1])));

    *token = (ValueToken){
        .start = start, .length = MAX(length, 1), .kind = length ? VALUE_TOKEN_WORD : VALUE_TOKEN_SEPARATOR};
    return true;
}

guint64 value_token_parse_integer(const ValueToken *token)
{
    g_autofree char *text = g_strndup(token->start, token->length);
    guint64 number = 0;

    return g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT64, &number, nullptr) ? number : 0;
}

#include "sql/secret_text.h"

#include <string.h>

static const char WHITESPACE[] = " \t\r\n\f\v";

bool secret_is_name(const char *name, size_t length)
{
    static const char *const suffixes[] = {
        "password",     "passwd",         "pwd",         "passphrase",    "passphrase_command",
        "secret",       "secret_key",     "access_key",  "api_key",       "apikey",
        "private_key",  "encryption_key", "client_key",  "server_key",    "auth_token",
        "access_token", "api_token",      "credentials", "password_hash",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        size_t suffix_length = strlen(suffixes[i]);

        if (length >= suffix_length &&
            g_ascii_strncasecmp(name + length - suffix_length, suffixes[i], suffix_length) == 0)
            return true;
    }
    return false;
}

/* Marks the value at `start`, which is quoted or else ends at one of `terminators`. Returns its end. */
static size_t mark_value(const char *text, size_t start, const char *terminators, SecretMark *marks)
{
    char quote[] = {text[start] == '{' ? '}' : text[start], '\0'};

    if (text[start] && strchr("'\"{", text[start])) {
        terminators = quote;
        start++;
    }

    size_t end = start;

    while (text[end] && !strchr(terminators, text[end]))
        end += text[end] == '\\' && text[end + 1] ? 2 : 1;
    memset(marks + start, SECRET_VALUE, end - start);
    return end;
}

/* Marks the value of "key=value", "--key value" or JSON's "key": "value". Returns where to continue. */
static size_t mark_key_value(const char *text, size_t key_start, size_t key_end, SecretMark *marks)
{
    char before = key_start > 0 ? text[key_start - 1] : '\0';
    bool is_json = text[key_end] == '"';
    size_t separator = key_end + is_json + strspn(text + key_end + is_json, WHITESPACE);

    if (text[separator] == (is_json ? ':' : '=')) {
        size_t value = separator + 1 + strspn(text + separator + 1, WHITESPACE);
        const char *terminators = before == '?' || before == '&' ? "& \t\r\n" : WHITESPACE;

        return is_json && text[value] != '"' ? value : mark_value(text, value, terminators, marks);
    }
    if (before == '-' && key_start > 1 && text[key_start - 2] == '-' && separator > key_end &&
        text[separator] != '-')
        return mark_value(text, separator, WHITESPACE, marks);
    return key_end;
}

/* Marks the password of "user:password@host", which starts at `start`. */
static void mark_uri_password(const char *text, size_t start, bool is_truncated, SecretMark *marks)
{
    const char *authority = text + start;
    size_t length = strcspn(authority, "/");
    const char *colon = memchr(authority, ':', length);
    const char *end = memchr(authority, '@', length);

    if (!colon || *authority == '[')
        return;
    /* The user name or the password may contain "@" too. */
    if (end)
        end = memrchr(end, '@', MIN(strcspn(end, WHITESPACE), (size_t)(authority + length - end)));
    else if (is_truncated && !authority[length])
        end = authority + length;
    if (end && end > colon && (size_t)(colon - authority) < strcspn(authority, WHITESPACE))
        memset(marks + (colon + 1 - text), SECRET_VALUE, end - colon - 1);
}

void secret_mark_in_text(const char *text, bool is_truncated, SecretMark *marks)
{
    for (size_t i = 0; text[i];) {
        size_t end = i;

        while (g_ascii_isalnum(text[end]) || text[end] == '_')
            end++;
        if (end > i) {
            i = secret_is_name(text + i, end - i) ? mark_key_value(text, i, end, marks) : end;
            continue;
        }
        if (strncmp(text + i, "://", 3) == 0)
            mark_uri_password(text, i + 3, is_truncated, marks);
        i++;
    }
}

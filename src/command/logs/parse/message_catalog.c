#include "command/logs/parse/message_catalog.h"

#include "base/resource.h"

/* No mode, lock description or name is longer, and this bound keeps a failing match fast. */
constexpr int MAX_ARGUMENT_LENGTH = 200;

static const char *const kind_names[MESSAGE_NONE] = {
    "error_label",
    "log_label",
    "notice_label",
    "detail_label",
    "context_label",
    "statement_label",
    "hint_label",
    "deadlock",
    "concurrent_update",
    "dependencies",
    "lock_timeout",
    "recovery_conflict",
    "still_waiting",
    "acquired",
    "detected",
    "other_wait",
    "statement",
    "timed_statement",
    "execute",
    "timed_execute",
    "timed_bind",
    "fetch",
    "waits_for",
    "process_statement",
    "transaction",
    "virtual_transaction",
    "tuple",
    "relation",
    "advisory",
    "inner_statement",
    "tuple_context",
};

typedef struct {
    GArray *by_kind[MESSAGE_NONE];       /* Translation */
    guint64 kinds_by_first_byte[256];    /* one bit for each MessageKind */
    GPtrArray *labels_by_last_byte[256]; /* Translation */
} Catalog;

static void add_translation(Catalog *catalog, const char *line)
{
    g_auto(GStrv) columns = g_strsplit(line, "\t", 3);
    MessageKind kind = 0;

    while (strcmp(kind_names[kind], columns[0]) != 0)
        kind++;

    Translation translation = {kind, g_strcompress(columns[1]), g_strdup(columns[2])};
    guint64 bit = G_GUINT64_CONSTANT(1) << kind;

    g_array_append_val(catalog->by_kind[kind], translation);
    catalog->kinds_by_first_byte[(guchar)*translation.format] |= bit;
    for (int digit = '0'; digit <= '9' && *translation.format == '%'; digit++)
        catalog->kinds_by_first_byte[digit] |= bit;
}

static void index_labels(Catalog *catalog)
{
    for (MessageKind kind = MESSAGE_ERROR_LABEL; kind <= MESSAGE_HINT_LABEL; kind++) {
        for (Translation *label = (Translation *)catalog->by_kind[kind]->data; label->format; label++) {
            GPtrArray **labels =
                &catalog->labels_by_last_byte[(guchar)slice_from_string(label->format).end[-1]];

            *labels = *labels ? *labels : g_ptr_array_new();
            g_ptr_array_add(*labels, label);
        }
    }
}

/* Loaded on first use, and kept for the life of the process. */
static const Catalog *get_catalog(void)
{
    static Catalog catalog;

    if (G_LIKELY(catalog.by_kind[0]))
        return &catalog;

    g_auto(GStrv) lines = g_strsplit(resource_get_text("log_messages.tsv"), "\n", 0);
    for (MessageKind kind = 0; kind < MESSAGE_NONE; kind++)
        catalog.by_kind[kind] = g_array_new(TRUE, TRUE, sizeof(Translation));
    for (int i = 0; lines[i]; i++) {
        if (*lines[i] && *lines[i] != '#')
            add_translation(&catalog, lines[i]);
    }
    index_labels(&catalog);
    return &catalog;
}

const Translation *catalog_get_translations(MessageKind kind)
{
    return (const Translation *)get_catalog()->by_kind[kind]->data;
}

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/* Consumes a conversion such as "%3$s" or "%03d", starting after its percent sign, and returns its
 * letter. */
static char consume_conversion(const char **format, int *index)
{
    const char *cursor = *format;

    if (cursor[1] == '$') {
        *index = cursor[0] - '1';
        cursor += 2;
    }
    while (g_ascii_isdigit(*cursor) || *cursor == 'l')
        cursor++;
    *format = cursor + 1;
    return *cursor;
}

static bool match_format(const char *format, Slice text, int next_index, MessageMatch *match)
{
    while (*format) {
        if (is_space(*format)) {
            while (is_space(slice_peek(text)))
                text.start++;
            format++;
            continue;
        }
        if (*format != '%') {
            if (slice_peek(text) != *format++)
                return false;
            text.start++;
            continue;
        }
        format++;

        int index = next_index++;
        char conversion = consume_conversion(&format, &index);
        Slice *argument = &match->arguments[index];

        argument->start = text.start;
        match->argument_count = next_index;
        if (conversion != 's') {
            if (slice_consume_number(&text) < 0)
                return false;
        } else if (!*format) {
            text.start = text.end;
        } else {
            const char *limit = slice_head(text, MAX_ARGUMENT_LENGTH).end;

            /* A space after an argument is required, or "on" would match inside a word. */
            for (argument->end = text.start + 1; argument->end < limit; argument->end++) {
                bool may_follow = is_space(*format) ? is_space(*argument->end) || (*argument->end & 0x80)
                                                    : *format == '%' || *argument->end == *format;

                if (may_follow && match_format(format, (Slice){argument->end, text.end}, next_index, match))
                    return true;
            }
            return false;
        }
        argument->end = text.start;
    }
    match->text.end = text.start;
    return true;
}

static guint64 make_kind_mask(MessageKind first, MessageKind last)
{
    return (G_GUINT64_CONSTANT(2) << last) - (G_GUINT64_CONSTANT(1) << first);
}

MessageKind catalog_match_prefix(MessageKind first, MessageKind last, Slice text, MessageMatch *match)
{
    char byte = slice_peek(text);
    guint64 kinds = get_catalog()->kinds_by_first_byte[(guchar)byte] & make_kind_mask(first, last);

    for (; kinds; kinds &= kinds - 1) {
        for (const Translation *translation = catalog_get_translations(__builtin_ctzll(kinds));
             translation->format; translation++) {
            if ((*translation->format == byte || *translation->format == '%') &&
                match_format(translation->format, text, 0, match)) {
                match->translation = translation;
                match->text.start = text.start;
                return translation->kind;
            }
        }
    }
    return MESSAGE_NONE;
}

MessageKind catalog_search(MessageKind first, MessageKind last, Slice text, MessageMatch *match)
{
    const guint64 *kinds_by_first_byte = get_catalog()->kinds_by_first_byte;
    guint64 kind_mask = make_kind_mask(first, last);

    for (; text.start < text.end; text.start++) {
        MessageKind kind = kinds_by_first_byte[(guchar)*text.start] & kind_mask
                               ? catalog_match_prefix(first, last, text, match)
                               : MESSAGE_NONE;

        if (kind != MESSAGE_NONE)
            return kind;
    }
    return MESSAGE_NONE;
}

const Translation *catalog_match_label_suffix(Slice text)
{
    const GPtrArray *labels =
        slice_length(text) ? get_catalog()->labels_by_last_byte[(guchar)text.end[-1]] : nullptr;
    const Translation *longest = nullptr;

    for (guint i = 0; labels && i < labels->len; i++) {
        const Translation *label = labels->pdata[i];
        size_t length = strlen(label->format);

        if (length <= slice_length(text) && memcmp(text.end - length, label->format, length) == 0 &&
            (!longest || length > strlen(longest->format)))
            longest = label;
    }
    return longest;
}

#include "command/logs/report/placeholders.h"

#include <string.h>

/* From here on, different integers may convert to the same double. */
constexpr double FIRST_INEXACT_INTEGER = 0x1p53;
constexpr int BASE_YEAR = 2000;
constexpr int MONTHS_PER_YEAR = 12;

/* Both tables map a value to its placeholder (numbers) or rank (texts), which is nullptr until assigned. */
struct Placeholders {
    GHashTable *numbers; /* without sign; a negative value keeps its minus, which preserves the order */
    GHashTable *texts;
    bool is_assigned;
};

Placeholders *placeholders_new(void)
{
    Placeholders *placeholders = g_new0(Placeholders, 1);

    placeholders->numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    placeholders->texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    return placeholders;
}

void placeholders_free(Placeholders *placeholders)
{
    g_hash_table_unref(placeholders->numbers);
    g_hash_table_unref(placeholders->texts);
    g_free(placeholders);
}

/* Returns false unless `text` is an unsigned constant such as 12, 1.5e3, 1_000, 0x1F, 0o17 or 0b11. */
static bool parse_number(const char *text, double *number)
{
    g_autoptr(GString) digits = g_string_new(text);
    char *end = nullptr;

    if (!g_ascii_isdigit(text[*text == '.']))
        return false;
    g_string_replace(digits, "_", "", 0);

    char radix = *text == '0' ? g_ascii_tolower(digits->str[1]) : '\0';
    *number = radix == 'o' || radix == 'b'
                  ? (double)g_ascii_strtoull(digits->str + 2, &end, radix == 'o' ? 8 : 2)
                  : g_ascii_strtod(digits->str, &end);
    return !*end;
}

/* '007' and '7' differ in a text column. */
static bool has_leading_zero(const char *text)
{
    return text[0] == '0' && g_ascii_isdigit(text[1]);
}

typedef struct {
    const char *text;
    double value;
} Number;

static gint compare_numbers(gconstpointer a, gconstpointer b)
{
    const Number *left = a, *right = b;

    if (left->value != right->value)
        return left->value < right->value ? -1 : 1;
    if (left->value >= FIRST_INEXACT_INTEGER || has_leading_zero(left->text) || has_leading_zero(right->text))
        return strcmp(left->text, right->text);
    return 0;
}

static int count_digits(guint number)
{
    return g_snprintf(nullptr, 0, "%u", number);
}

/* Integers become consecutive integers, so that they match the keys of a small fixture. Zero stays zero, and
 * a fraction becomes a fraction between the placeholders of the integers around it. */
static void assign_numbers(GHashTable *table)
{
    g_autofree gpointer *texts = g_hash_table_get_keys_as_array(table, nullptr);
    g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(Number));
    int integer_rank = 0, fraction_rank = 0;

    for (int i = 0; texts[i]; i++) {
        Number number = {.text = texts[i]};

        parse_number(number.text, &number.value);
        g_array_append_val(numbers, number);
    }
    g_array_sort(numbers, compare_numbers);
    for (guint i = 0; i < numbers->len; i++) {
        const Number *number = &g_array_index(numbers, Number, i);
        bool is_integer =
            number->value >= FIRST_INEXACT_INTEGER || number->value == (double)(gint64)number->value;

        if (number->value > 0 && (i == 0 || compare_numbers(number - 1, number) != 0)) {
            integer_rank += is_integer;
            fraction_rank = is_integer ? 0 : fraction_rank + 1;
        }

        /* "2.0" stays of type numeric, so that a division does not become an integer division. */
        char *placeholder =
            !is_integer || strchr(number->text, '.')
                ? g_strdup_printf("%d.%0*d", integer_rank, count_digits(numbers->len), fraction_rank)
                : g_strdup_printf("%d", integer_rank);
        g_hash_table_insert(table, g_strdup(number->text), placeholder);
    }
}

void placeholders_assign(Placeholders *placeholders)
{
    g_assert(!placeholders->is_assigned);

    g_autoptr(GList) texts = g_list_sort(g_hash_table_get_keys(placeholders->texts), (GCompareFunc)strcmp);
    int rank = 0;

    for (const GList *text = texts; text; text = text->next)
        g_hash_table_insert(placeholders->texts, g_strdup(text->data), GINT_TO_POINTER(++rank));
    assign_numbers(placeholders->numbers);
    placeholders->is_assigned = true;
}

static gconstpointer record_or_look_up(const Placeholders *placeholders, GHashTable *table, const char *value)
{
    if (!placeholders->is_assigned)
        g_hash_table_insert(table, g_strdup(value), nullptr);
    g_assert(g_hash_table_contains(table, value));
    return g_hash_table_lookup(table, value);
}

static bool matches_pattern(const char *value, const char *pattern)
{
    return g_regex_match_simple(pattern, value, G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_DOLLAR_ENDONLY, 0);
}

/* The placeholder has the type that the form of `value` suggests, so that the statement still runs. */
static void append_text(Placeholders *placeholders, GString *output, const char *value)
{
    int rank = GPOINTER_TO_INT(record_or_look_up(placeholders, placeholders->texts, value));

    if (!placeholders->is_assigned)
        return;
    if (g_uuid_string_is_valid(value))
        g_string_append_printf(output, "00000000-0000-4000-8000-%012d", rank);
    else if (matches_pattern(value, "^\\d{4}-\\d\\d-\\d\\d"))
        g_string_append_printf(output, "%d-%02d-01", BASE_YEAR + rank / MONTHS_PER_YEAR,
                               1 + rank % MONTHS_PER_YEAR);
    else if (matches_pattern(value, "^\\d+ ?(ms|s|sec|second|min|minute|hour|day|week|month|year)s?$"))
        g_string_append_printf(output, "%d seconds", rank);
    else if (*value == '{' || *value == '[')
        g_string_append(output, *value == '{' ? "{}" : "[]");
    else
        g_string_append_printf(output, "v%0*d", count_digits(g_hash_table_size(placeholders->texts)), rank);
}

static void append_scalar(Placeholders *placeholders, GString *output, const char *value)
{
    const char *magnitude = value + (*value == '-');
    double number = 0;

    if (parse_number(magnitude, &number)) {
        const char *placeholder = record_or_look_up(placeholders, placeholders->numbers, magnitude);

        g_string_append_printf(output, "%s%s", magnitude > value ? "-" : "", placeholder ? placeholder : "");
    } else {
        append_text(placeholders, output, value);
    }
}

void placeholders_append(Placeholders *placeholders, GString *output, const char *value)
{
    /* Drivers bind a list of keys as one array literal. */
    if (*value != '{' || !matches_pattern(value, "^\\{[-\\w., ]+\\}$")) {
        append_scalar(placeholders, output, value);
        return;
    }

    g_autofree char *list = g_strndup(value + 1, strlen(value) - 2);
    g_auto(GStrv) elements = g_strsplit(list, ",", -1);

    for (int i = 0; elements[i]; i++) {
        g_string_append_c(output, i == 0 ? '{' : ',');
        append_scalar(placeholders, output, g_strstrip(elements[i]));
    }
    g_string_append_c(output, '}');
}

int placeholders_get_count(const Placeholders *placeholders)
{
    return (int)(g_hash_table_size(placeholders->numbers) + g_hash_table_size(placeholders->texts));
}

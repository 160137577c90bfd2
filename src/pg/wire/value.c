#include "pg/wire/value.h"

#include <math.h>
#include <string.h>
#include <time.h>

#include "sql/quote.h"

constexpr int SECONDS_PER_DAY = 86400;
constexpr int POSTGRES_EPOCH_UNIX_TIME = 946684800;
constexpr int MAX_DIMENSIONS = 6;
constexpr guint32 FIRST_USER_OID = 16384;

/* The limit on each side of the decimal point: eight bytes of a numeric can encode 100,000 zeros. */
constexpr int MAX_DIGITS = 1000;

/* Appends one binary value as text. If the value is invalid, reader_is_done() is false afterwards. */
typedef void Decoder(Reader *reader, GString *out);

static void decode_boolean(Reader *reader, GString *out)
{
    g_string_append_c(out, reader_read_unsigned(reader, 1) ? 't' : 'f');
}

static void decode_integer(Reader *reader, GString *out)
{
    g_string_append_printf(out, "%" G_GINT64_FORMAT,
                           reader_read_signed(reader, CLAMP(reader->remaining, 2, 8)));
}

static void decode_oid(Reader *reader, GString *out)
{
    g_string_append_printf(out, "%" G_GUINT64_FORMAT, reader_read_unsigned(reader, 4));
}

/* Uses the fewest digits that parse back to the same number. */
static void decode_float(Reader *reader, GString *out)
{
    bool is_float4 = reader->remaining == sizeof(float);
    union {
        guint32 bits;
        float number;
    } float4 = {is_float4 ? reader_read_unsigned(reader, sizeof(float)) : 0};
    union {
        guint64 bits;
        double number;
    } float8 = {is_float4 ? 0 : reader_read_unsigned(reader, sizeof(double))};
    double number = is_float4 ? float4.number : float8.number;
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    for (int digits = is_float4 ? 6 : 15; digits <= 17; digits++) {
        char format[sizeof "%.17g"];

        g_snprintf(format, sizeof format, "%%.%dg", digits);

        double parsed = g_ascii_strtod(g_ascii_formatd(text, sizeof text, format, number), nullptr);

        if (is_float4 ? (float)parsed == float4.number : parsed == number)
            break;
    }
    g_string_append(out, isnan(number)    ? "NaN"
                         : !isinf(number) ? text
                         : number < 0     ? "-Infinity"
                                          : "Infinity");
}

/* A numeric is a list of base-10000 digits. The first is multiplied by 10000 to the power of `weight`. */
static void decode_numeric(Reader *reader, GString *out)
{
    int count = (int)reader_read_unsigned(reader, 2);
    int weight = (int)reader_read_signed(reader, 2);
    guint64 sign = reader_read_unsigned(reader, 2);
    int scale = (int)reader_read_unsigned(reader, 2);

    if (sign & 0x8000) {
        g_string_append(out, sign == 0xd000 ? "Infinity" : sign == 0xf000 ? "-Infinity" : "NaN");
        return;
    }
    reader->has_failed |= 4 * weight > MAX_DIGITS || scale > MAX_DIGITS;
    if (reader->has_failed)
        return;
    g_string_append(out, sign ? "-" : "");
    for (int power = MAX(weight, 0); power >= 0 || -4 * (power + 1) < scale; power--) {
        guint group = power <= weight && count-- > 0 ? reader_read_unsigned(reader, 2) % 10000 : 0;

        g_string_append_printf(out, power == MAX(weight, 0) ? "%u" : power == -1 ? ".%04u" : "%04u", group);
    }
    g_string_truncate(out, out->len - (4 - scale % 4) % 4);
}

static void decode_text(Reader *reader, GString *out)
{
    gsize length = reader->remaining;
    const guint8 *bytes = reader_read_bytes(reader, length);

    reader->has_failed |= bytes && memchr(bytes, '\0', length);
    g_string_append_len(out, (const char *)bytes, bytes ? (gssize)length : 0);
}

static void decode_jsonb(Reader *reader, GString *out)
{
    reader_read_unsigned(reader, 1); /* format version */
    decode_text(reader, out);
}

static void append_hexadecimal(Reader *reader, GString *out, gsize count)
{
    while (count-- > 0) {
        guint64 byte = reader_read_unsigned(reader, 1);

        g_string_append_c(g_string_append_c(out, "0123456789abcdef"[byte >> 4]),
                          "0123456789abcdef"[byte & 15]);
    }
}

static void decode_bytea(Reader *reader, GString *out)
{
    append_hexadecimal(reader, g_string_append(out, "\\x"), reader->remaining);
}

static void decode_uuid(Reader *reader, GString *out)
{
    static const gsize groups[] = {4, 2, 2, 2, 6};

    for (gsize i = 0; i < G_N_ELEMENTS(groups); i++)
        append_hexadecimal(reader, g_string_append(out, i ? "-" : ""), groups[i]);
}

static void append_time_of_day(GString *out, guint64 microseconds)
{
    guint64 seconds = microseconds / G_USEC_PER_SEC;

    g_string_append_printf(out, "%02" G_GUINT64_FORMAT ":%02d:%02d.%06d", seconds / 3600,
                           (int)(seconds / 60 % 60), (int)(seconds % 60),
                           (int)(microseconds % G_USEC_PER_SEC));
    while (out->str[out->len - 1] == '0')
        g_string_truncate(out, out->len - 1);
    g_string_truncate(out, out->len - (out->str[out->len - 1] == '.'));
}

static void decode_time(Reader *reader, GString *out)
{
    append_time_of_day(out, reader_read_unsigned(reader, 8));
}

/* Reads days (`size` 4) or microseconds (`size` 8) since 2000-01-01. The extreme values mean infinity. */
static void append_datetime(Reader *reader, GString *out, gsize size, const char *zone)
{
    gint64 units_per_day = size == 4 ? 1 : (gint64)SECONDS_PER_DAY * G_USEC_PER_SEC;
    gint64 infinity_value = size == 4 ? G_MAXINT32 : G_MAXINT64;
    gint64 value = reader_read_signed(reader, size);
    gint64 time_of_day = (value % units_per_day + units_per_day) % units_per_day;
    time_t midnight =
        (value / units_per_day - (value % units_per_day < 0)) * SECONDS_PER_DAY + POSTGRES_EPOCH_UNIX_TIME;
    struct tm day = {0};

    if (value == infinity_value || value < -infinity_value) {
        g_string_append(out, value < 0 ? "-infinity" : "infinity");
        return;
    }
    gmtime_r(&midnight, &day);

    int year = day.tm_year + 1900;

    g_string_append_printf(out, "%04d-%02d-%02d", year > 0 ? year : 1 - year, day.tm_mon + 1, day.tm_mday);
    if (size == 8)
        append_time_of_day(g_string_append_c(out, ' '), time_of_day);
    g_string_append(g_string_append(out, zone), year > 0 ? "" : " BC");
}

static void decode_date(Reader *reader, GString *out)
{
    append_datetime(reader, out, 4, "");
}

static void decode_timestamp(Reader *reader, GString *out)
{
    append_datetime(reader, out, 8, "");
}

static void decode_timestamptz(Reader *reader, GString *out)
{
    append_datetime(reader, out, 8, "+00");
}

static void decode_interval(Reader *reader, GString *out)
{
    gint64 microseconds = reader_read_signed(reader, 8);
    int days = (int)reader_read_signed(reader, 4);
    int months = (int)reader_read_signed(reader, 4);

    if (months)
        g_string_append_printf(out, "%d mons ", months);
    if (days)
        g_string_append_printf(out, "%d days ", days);
    append_time_of_day(g_string_append(out, microseconds < 0 ? "-" : ""),
                       microseconds < 0 ? -(guint64)microseconds : (guint64)microseconds);
}

typedef enum : uint8_t {
    LITERAL_QUOTED,
    LITERAL_NUMERIC, /* unquoted if it is a plain number */
    LITERAL_WITH_CAST,
} LiteralStyle;

typedef struct {
    guint32 oid;
    guint32 array_oid;
    const char *name;
    Decoder *decode;
    LiteralStyle literal_style;
} TypeInfo;

constexpr guint32 BOOLEAN_OID = 16;

static const TypeInfo types[] = {
    {BOOLEAN_OID, 1000, "boolean", decode_boolean, LITERAL_WITH_CAST},
    {17, 1001, "bytea", decode_bytea, LITERAL_WITH_CAST},
    {19, 1003, "name", decode_text, LITERAL_QUOTED},
    {20, 1016, "bigint", decode_integer, LITERAL_NUMERIC},
    {21, 1005, "smallint", decode_integer, LITERAL_NUMERIC},
    {23, 1007, "int", decode_integer, LITERAL_NUMERIC},
    {25, 1009, "text", decode_text, LITERAL_QUOTED},
    {26, 1028, "oid", decode_oid, LITERAL_NUMERIC},
    {114, 199, "json", decode_text, LITERAL_WITH_CAST},
    {142, 143, "xml", decode_text, LITERAL_WITH_CAST},
    {700, 1021, "float4", decode_float, LITERAL_WITH_CAST},
    {701, 1022, "float8", decode_float, LITERAL_WITH_CAST},
    {1042, 1014, "bpchar", decode_text, LITERAL_QUOTED},
    {1043, 1015, "varchar", decode_text, LITERAL_QUOTED},
    {1082, 1182, "date", decode_date, LITERAL_WITH_CAST},
    {1083, 1183, "time", decode_time, LITERAL_WITH_CAST},
    {1114, 1115, "timestamp", decode_timestamp, LITERAL_WITH_CAST},
    {1184, 1185, "timestamptz", decode_timestamptz, LITERAL_WITH_CAST},
    {1186, 1187, "interval", decode_interval, LITERAL_WITH_CAST},
    {1700, 1231, "numeric", decode_numeric, LITERAL_NUMERIC},
    {2950, 2951, "uuid", decode_uuid, LITERAL_WITH_CAST},
    {3802, 3807, "jsonb", decode_jsonb, LITERAL_WITH_CAST},
};

/* Returns the element type for the OID of an array, and nullptr for an unknown OID. */
static const TypeInfo *find_type(guint32 oid)
{
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++) {
        if (types[i].oid == oid || types[i].array_oid == oid)
            return &types[i];
    }
    return nullptr;
}

static void append_element(Reader *reader, GString *out, const TypeInfo *type)
{
    g_autofree char *text = value_format_text(reader_read_datum(reader), type->oid, true);

    if (!text || (*text && !strpbrk(text, "{},\"\\ \t\n\r\f\v") && g_ascii_strcasecmp(text, "null") != 0)) {
        g_string_append(out, text ? text : "NULL");
        return;
    }
    g_string_append_c(out, '"');
    for (const char *cursor = text; *cursor; cursor++)
        g_string_append_c(g_string_append(out, strchr("\"\\", *cursor) ? "\\" : ""), *cursor);
    g_string_append_c(out, '"');
}

static void append_dimension(Reader *reader, GString *out, const TypeInfo *type, const guint32 *sizes,
                             guint count)
{
    g_string_append_c(out, '{');
    for (guint32 i = 0; count > 0 && i < *sizes && !reader->has_failed; i++) {
        g_string_append(out, i ? "," : "");
        if (count > 1)
            append_dimension(reader, out, type, sizes + 1, count - 1);
        else
            append_element(reader, out, type);
    }
    g_string_append_c(out, '}');
}

static void decode_array(Reader *reader, GString *out, const TypeInfo *type)
{
    guint32 sizes[MAX_DIMENSIONS];
    guint count = reader_read_unsigned(reader, 4);
    bool is_empty = false;

    reader_read_bytes(reader, 4 + 4); /* NULL flag and element type */
    reader->has_failed |= count > MAX_DIMENSIONS;
    if (reader->has_failed)
        return;
    for (guint i = 0; i < count; i++) {
        is_empty |= (sizes[i] = reader_read_unsigned(reader, 4)) == 0;
        reader_read_bytes(reader, 4); /* lower bound */
    }
    append_dimension(reader, out, type, sizes, is_empty ? 0 : count);
}

bool value_can_decode(guint32 type)
{
    return find_type(type) != nullptr;
}

/* The binary format of an enum or of citext is its text. */
static bool is_user_defined_text(Datum value, guint32 type)
{
    for (gsize i = 0; i < value.length; i++) {
        if (value.bytes[i] < ' ')
            return false;
    }
    return type >= FIRST_USER_OID && g_utf8_validate_len((const char *)value.bytes, value.length, nullptr);
}

char *value_format_text(Datum value, guint32 type, bool is_binary)
{
    if (!value.bytes || !is_binary || is_user_defined_text(value, type))
        return g_strndup((const char *)value.bytes, value.length);

    const TypeInfo *type_info = find_type(type);
    Reader reader = {value.bytes, value.length, !type_info};
    GString *out = g_string_new(nullptr);

    if (type_info && type_info->oid == type)
        type_info->decode(&reader, out);
    else if (type_info)
        decode_array(&reader, out, type_info);
    if (!reader_is_done(&reader))
        decode_bytea(&(Reader){value.bytes, value.length, false}, g_string_truncate(out, 0));
    return g_string_free(out, FALSE);
}

static bool is_plain_number(const char *text)
{
    static const char digits[] = "0123456789";
    const char *start = text + (*text == '-');
    const char *end = start + strspn(start, digits);

    return end > start && (!*end || (*end == '.' && !end[1 + strspn(end + 1, digits)]));
}

char *value_format_literal(Datum value, guint32 type, bool is_binary)
{
    const TypeInfo *type_info = find_type(type);
    g_autofree char *text = value_format_text(value, type, is_binary);
    bool is_array = type_info && type_info->oid != type;

    if (!text || !type_info || (!is_array && type_info->literal_style == LITERAL_QUOTED))
        return sql_quote_literal(text);
    if (type == BOOLEAN_OID && (strcmp(text, "t") == 0 || strcmp(text, "f") == 0))
        return g_strdup(*text == 't' ? "true" : "false");
    /* Without parentheses, a minus sign before the parameter would make "--", a comment. */
    if (!is_array && type_info->literal_style == LITERAL_NUMERIC && is_plain_number(text))
        return g_strdup_printf(*text == '-' ? "(%s)" : "%s", text);

    g_autofree char *quoted = sql_quote_literal(text);

    return g_strconcat(quoted, "::", type_info->name, is_array ? "[]" : "", nullptr);
}

#include "engine/proxy/traffic_digest.h"

#include <postgres_ext.h>

#include "base/hash.h"
#include "pg/wire/backend.h"

/* In a pattern, 9 stands for a digit, x for a hexadecimal digit, and T for a space too. */
#define UUID_PATTERN "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
#define TIME_PATTERN "9999-99-99T99:99:99"

constexpr gsize UUID_LENGTH = sizeof UUID_PATTERN - 1;
constexpr gsize MIN_IDENTIFIER_LENGTH = 16;

/* The Unix time of 2000-01-01, from which a binary timestamp counts. */
constexpr gint64 SERVER_EPOCH_US = 946'684'800LL * G_USEC_PER_SEC;

/* A shorter number is no process id or other value that varies between runs. */
constexpr gsize MIN_VARYING_DIGITS = 3;

constexpr gint64 NO_TIME = G_MININT64;
constexpr guint64 HASH_MULTIPLIER = 0x100000001b3U;

struct TrafficDigest {
    const Trace *trace;
    guint64 response_hash;
    guint64 request_hash;
    GByteArray *pending_rows; /* DataRow messages */
    GHashTable *sent_values;  /* the hash of a number, an identifier or a time -> its index, from 1 */
    GPtrArray *value_texts;   /* of those values, with repetitions */
    GArray *masked_times;     /* the received times that mask_time() has replaced by their order */
    GArray *boundary_times;   /* the start of the run, and when each statement of the program was completed */
};

TrafficDigest *traffic_digest_new(const Trace *trace)
{
    TrafficDigest *digest = g_new(TrafficDigest, 1);

    *digest = (TrafficDigest){.trace = trace,
                              .pending_rows = g_byte_array_new(),
                              .sent_values = g_hash_table_new(nullptr, nullptr),
                              .value_texts = g_ptr_array_new_with_free_func(g_free),
                              .masked_times = g_array_new(FALSE, FALSE, sizeof(gint64)),
                              .boundary_times = g_array_new(FALSE, FALSE, sizeof(gint64))};
    g_array_append_vals(digest->boundary_times, &(gint64){g_get_real_time()}, 1);
    return digest;
}

void traffic_digest_free(TrafficDigest *digest)
{
    g_byte_array_unref(digest->pending_rows);
    g_hash_table_unref(digest->sent_values);
    g_ptr_array_unref(digest->value_texts);
    g_array_unref(digest->masked_times);
    g_array_unref(digest->boundary_times);
    g_free(digest);
}

static bool matches_pattern(const char *text, const char *end, const char *pattern)
{
    for (; *pattern && text < end; pattern++, text++) {
        if (!(*pattern == '9'   ? g_ascii_isdigit(*text)
              : *pattern == 'x' ? g_ascii_isxdigit(*text)
                                : *text == *pattern || (*pattern == 'T' && *text == ' ')))
            return false;
    }
    return !*pattern;
}

/* Returns the length of the UUID or long hexadecimal string at `text`, or 0. */
static gsize measure_identifier(const char *text, const char *end)
{
    gsize length = 0;

    while (text + length < end && g_ascii_isxdigit(text[length]))
        length++;
    if (length >= MIN_IDENTIFIER_LENGTH)
        return length;
    return length > 0 && matches_pattern(text, end, UUID_PATTERN) ? UUID_LENGTH : 0;
}

/* Returns the length of the time at `text`, and sets *time_us to its Unix time, or to NO_TIME if it is
 * invalid. */
static gsize read_time(const char *text, const char *end, gint64 *time_us)
{
    const char *cursor = text + strlen(TIME_PATTERN);

    while (cursor < end && *cursor && strchr("0123456789.:+-Z", *cursor))
        cursor++;

    g_autofree char *copy = g_strndup(text, cursor - text);
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(copy, utc);

    *time_us =
        time ? g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time) : NO_TIME;
    return cursor - text;
}

static guint64 hash_order(guint64 hash, const GArray *times, gint64 time_us)
{
    guint64 earlier_count = 0;
    guint64 equal_count = 0;

    for (guint i = 0; i < times->len; i++) {
        earlier_count += g_array_index(times, gint64, i) < time_us;
        equal_count += g_array_index(times, gint64, i) == time_us;
    }
    return hash_mix(hash, earlier_count << 32 | equal_count);
}

/* Returns the time of this run from which `time_us` is derived, as by now() + interval '1 hour'; or 0. */
static gint64 find_base_time(const TrafficDigest *digest, gint64 time_us)
{
    const GArray *values = digest->trace->generated_values;

    if (time_us >= g_array_index(digest->boundary_times, gint64, 0) && time_us <= g_get_real_time())
        return time_us;
    for (guint i = 0; i < values->len; i++) {
        const GeneratedValue *value = &g_array_index(values, GeneratedValue, i);

        if (generated_value_is_time(value) && value->is_used &&
            time_us % G_USEC_PER_SEC == value->value % G_USEC_PER_SEC)
            return value->value + SERVER_EPOCH_US;
    }
    return 0;
}

static gsize get_sent_index(const TrafficDigest *digest, guint64 value_hash)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(digest->sent_values, HASH_KEY(value_hash)));
}

/* Returns the value to hash in place of a received time, or 0 if the time itself is hashed. A program can
 * compare it with the others that it has received, and with its own clock. */
static guint64 mask_time(TrafficDigest *digest, gint64 time_us)
{
    if (time_us == NO_TIME)
        return 0;

    gsize sent_index = get_sent_index(digest, hash_mix(0, time_us));
    gint64 base_us = sent_index || time_us <= 0 ? 0 : find_base_time(digest, time_us);

    if (!base_us)
        return sent_index;

    guint64 hash = hash_order(hash_order(time_us - base_us, digest->masked_times, time_us),
                              digest->boundary_times, base_us);

    g_array_append_val(digest->masked_times, time_us);
    return hash;
}

static void add_text_value(TrafficDigest *digest, const char *start, const char *end)
{
    for (const char *cursor = start; cursor < end;) {
        gsize length = 1;
        guint64 mask = 0;
        gint64 time_us = 0;

        if (measure_identifier(cursor, end) > 0) {
            length = measure_identifier(cursor, end);
            mask = get_sent_index(digest, hash_bytes(0, cursor, length));
        } else if (matches_pattern(cursor, end, TIME_PATTERN)) {
            length = read_time(cursor, end, &time_us);
            mask = mask_time(digest, time_us);
        }
        if (mask) {
            digest->response_hash = hash_mix(hash_bytes(digest->response_hash, start, cursor - start), mask);
            start = cursor + length;
        }
        cursor += length;
    }
    digest->response_hash = hash_bytes(digest->response_hash, start, end - start);
}

/* Returns the Unix time of `datum` if it can be a binary timestamp, and else NO_TIME. */
static gint64 read_binary_time(Datum datum)
{
    Reader reader = {.cursor = datum.bytes, .remaining = datum.length};

    return datum.length == sizeof(gint64) && datum.bytes[0] == 0 && datum.bytes[1] != 0
               ? reader_read_signed(&reader, sizeof(gint64)) + SERVER_EPOCH_US
               : NO_TIME;
}

static void add_row(TrafficDigest *digest, const Message *message)
{
    Reader reader = reader_from_message(message);

    for (guint64 count = reader_read_unsigned(&reader, 2); count > 0; count--) {
        Datum datum = reader_read_datum(&reader);
        guint64 mask = datum.bytes ? mask_time(digest, read_binary_time(datum)) : G_MAXUINT64;

        if (mask)
            digest->response_hash = hash_mix(digest->response_hash, mask);
        else
            add_text_value(digest, (const char *)datum.bytes, (const char *)datum.bytes + datum.length);
    }
}

void traffic_digest_flush(TrafficDigest *digest)
{
    const GByteArray *rows = digest->pending_rows;
    Message message;

    for (gsize offset = 0;
         offset < rows->len && message_read_frame(rows->data + offset, rows->len - offset, true, G_MAXINT32,
                                                  &message) == FRAME_COMPLETE;
         offset += message_get_size(&message))
        add_row(digest, &message);
    g_byte_array_set_size(digest->pending_rows, 0);
}

void traffic_digest_add_marker(TrafficDigest *digest, guint64 marker)
{
    digest->response_hash = hash_mix(digest->response_hash, marker);
}

void traffic_digest_add_response(TrafficDigest *digest, const Message *message)
{
    bool has_fields = message->type == 'E' || message->type == 'N';
    const char *sqlstate = has_fields ? backend_get_field(message, PG_DIAG_SQLSTATE) : nullptr;

    digest->response_hash = hash_mix(digest->response_hash, message->type);
    /* The text of a deadlock or serialization failure contains process ids, which differ in every run. */
    if (sqlstate && g_str_has_prefix(sqlstate, "40"))
        digest->response_hash = hash_text(digest->response_hash, sqlstate);
    else if (message->type == 'D')
        message_append(digest->pending_rows, message);
    else
        digest->response_hash =
            hash_bytes(digest->response_hash, (const char *)message->body, message->length);
    if (message->type == 'C' || message->type == 'E')
        g_array_append_vals(digest->boundary_times, &(gint64){g_get_real_time()}, 1);
}

/* Returns true if `time_us` may be one of `masked_times`, rounded or with whole seconds added. */
static bool is_derived_time(const TrafficDigest *digest, gint64 time_us)
{
    gint64 fraction_us = time_us % G_USEC_PER_SEC;

    for (guint i = 0; i < digest->masked_times->len; i++) {
        gint64 distance_us =
            ABS(g_array_index(digest->masked_times, gint64, i) % G_USEC_PER_SEC - fraction_us);

        if (fraction_us == 0 ||
            distance_us < (fraction_us % G_TIME_SPAN_MILLISECOND == 0 ? G_TIME_SPAN_MILLISECOND : 1))
            return true;
    }
    return false;
}

/* Returns the length of the run of digits at `text`, up to the start of any UUID or time. */
static gsize measure_number(const char *text, const char *end)
{
    const char *cursor = text;

    while (cursor < end && g_ascii_isdigit(*cursor) && !matches_pattern(cursor, end, UUID_PATTERN) &&
           !matches_pattern(cursor, end, TIME_PATTERN))
        cursor++;
    return cursor - text;
}

RequestSummary traffic_digest_add_request(TrafficDigest *digest, const Message *message,
                                          GArray *repeated_values, GArray *new_times)
{
    guint earlier_value_count = digest->value_texts->len;
    const char *body = (const char *)message->body;
    const char *end = body + message->length;
    RequestSummary summary = {.hash = message->type};

    for (const char *cursor = body; cursor < end;) {
        gsize identifier_length = measure_identifier(cursor, end);
        /* Any other new identifier may be a hash of a time. */
        bool is_uuid = identifier_length > 0 && matches_pattern(cursor, end, UUID_PATTERN);
        bool is_time = g_ascii_isdigit(*cursor) && matches_pattern(cursor, end, TIME_PATTERN);
        gint64 time_us = 0;
        gsize length = identifier_length ? identifier_length
                       : is_time         ? read_time(cursor, end, &time_us)
                                         : measure_number(cursor, end);

        if (length < MIN_VARYING_DIGITS) {
            summary.hash = summary.hash * HASH_MULTIPLIER + (guint8)*cursor++;
            continue;
        }

        is_time &= time_us != NO_TIME;

        guint64 value_hash = is_time ? hash_mix(0, time_us) : hash_bytes(0, cursor, length);
        gsize index = get_sent_index(digest, value_hash);

        g_ptr_array_add(digest->value_texts, g_strndup(cursor, length));
        if (index)
            g_array_append_vals(repeated_values, &(RepeatedValue){cursor - body, length, index - 1}, 1);
        else
            g_hash_table_insert(digest->sent_values, HASH_KEY(value_hash),
                                GUINT_TO_POINTER(digest->value_texts->len));
        summary.hash = hash_mix(summary.hash, index || is_uuid || is_time ? index : value_hash);
        if (is_time && (!index || index > earlier_value_count))
            g_array_append_vals(new_times, &(NewTime){cursor - body, length, time_us}, 1);
        summary.has_derived_time |= is_time && !index && is_derived_time(digest, time_us);
        cursor += length;
    }
    if (digest->masked_times->len > 0)
        digest->request_hash = hash_mix(digest->request_hash, summary.hash);
    return summary;
}

void shift_time_text(char *text, guint length, gint64 shift_us)
{
    constexpr gsize DATE_LENGTH = sizeof "9999-99-99" - 1;
    gsize local_length = strlen(TIME_PATTERN);
    gint64 time_us = 0;

    while (local_length < length && (text[local_length] == '.' || g_ascii_isdigit(text[local_length])))
        local_length++;
    read_time(text, text + local_length, &time_us);

    g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);
    g_autoptr(GDateTime) time = time_us == NO_TIME ? nullptr : g_date_time_add(epoch, time_us + shift_us);
    g_autofree char *shifted = time ? g_date_time_format(time, "%F %T.%f") : nullptr;

    if (!shifted)
        return;
    shifted[DATE_LENGTH] = text[DATE_LENGTH];
    memcpy(text, shifted, MIN(local_length, strlen(shifted)));
}

bool traffic_digest_has_masked_time(const TrafficDigest *digest)
{
    return digest->masked_times->len > 0;
}

guint traffic_digest_get_value_count(const TrafficDigest *digest)
{
    return digest->value_texts->len;
}

const char *traffic_digest_get_value(const TrafficDigest *digest, guint value_index)
{
    g_assert(value_index < digest->value_texts->len);
    return digest->value_texts->pdata[value_index];
}

guint64 traffic_digest_get_response_hash(const TrafficDigest *digest)
{
    return digest->response_hash + digest->pending_rows->len;
}

guint64 traffic_digest_get_request_hash(const TrafficDigest *digest)
{
    return digest->request_hash;
}

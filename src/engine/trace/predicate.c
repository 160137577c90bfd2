#include "engine/trace/predicate.h"

#include <stdlib.h>

#include "base/hash.h"

/* These flags describe the statement, and do not change which writes affect the scan. */
constexpr guint32 DESCRIPTIVE_FLAGS = READ_IS_NESTED | READ_IS_PLANNED;

Predicate *predicate_new(const Record *record)
{
    Predicate *predicate = g_malloc(sizeof *predicate + record->payload_size);

    *predicate = (Predicate){.columns = record->first,
                             .named_columns = record->second,
                             .size = sizeof *predicate + record->payload_size,
                             .relation = record->relation,
                             .flags = record->flags};
    memcpy(predicate->payload, record + 1, record->payload_size);
    predicate->id =
        hash_bytes(hash_mix(hash_mix(record->relation, record->first), record->flags & ~DESCRIPTIVE_FLAGS),
                   (const char *)predicate->payload, record->payload_size);
    return predicate;
}

Predicate *predicate_copy_unordered(const Predicate *predicate)
{
    Predicate *copy = g_memdup2(predicate, predicate->size);

    copy->flags = (copy->flags & ~READ_DEPENDS_ON_ROW_ORDER) | READ_IGNORES_OTHER_COLUMNS;
    if (copy->flags != predicate->flags)
        copy->id = hash_mix(copy->id, copy->flags);
    return copy;
}

RowChange *row_change_new(const Record *record, bool is_key_update)
{
    const WritePayload *payload = (const WritePayload *)(record + 1);
    RowChange *change = g_malloc(sizeof *change + record->payload_size);

    *change =
        (RowChange){.changed_columns =
                        record->payload_size == 0 || is_key_update ? G_MAXUINT64 : payload->changed_columns,
                    .size = sizeof *change + record->payload_size,
                    .relation = record->relation,
                    .has_version = {record->first != 0, record->second != 0}};
    memcpy(change->payload, payload, record->payload_size);
    change->id = hash_bytes(hash_mix(hash_mix(record->relation, change->changed_columns),
                                     change->has_version[VERSION_OLD] + 2 * change->has_version[VERSION_NEW]),
                            (const char *)change->payload, record->payload_size);
    return change;
}

static const ReadPayload *get_condition(const Predicate *predicate)
{
    return (const ReadPayload *)predicate->payload;
}

static const WritePayload *get_values(const RowChange *change)
{
    return change->size > sizeof *change ? (const WritePayload *)change->payload : nullptr;
}

guint64 predicate_get_condition_columns(const Predicate *predicate)
{
    return get_condition(predicate)->condition_columns;
}

guint64 predicate_get_compared_columns(const Predicate *predicate)
{
    return get_condition(predicate)->compared_columns;
}

bool predicate_next_equality(const Predicate *predicate, guint32 *cursor, EqualityCondition *condition)
{
    const ReadPayload *payload = get_condition(predicate);

    if (*cursor >= payload->condition_size)
        return false;
    *condition =
        (EqualityCondition){payload->data[*cursor], payload->data[*cursor + 1], &payload->data[*cursor + 2]};
    *cursor += 2 + condition->value_count;
    return true;
}

guint32 row_change_get_value_hash(const RowChange *change, RowVersion version, guint32 column_number)
{
    const WritePayload *values = get_values(change);

    g_assert(change->has_version[version]);
    if (!values || column_number > values->column_count)
        return VALUE_HASH_UNKNOWN;
    return values
        ->data[(version == VERSION_NEW && change->has_version[VERSION_OLD] ? values->column_count : 0) +
               column_number - 1];
}

guint32 row_change_get_column_count(const RowChange *change)
{
    return get_values(change) ? get_values(change)->column_count : 0;
}

guint64 row_change_get_modified_columns(const RowChange *change)
{
    return get_values(change) ? get_values(change)->changed_columns : G_MAXUINT64;
}

static int compare_hashes(const void *a, const void *b)
{
    return (*(const guint32 *)a > *(const guint32 *)b) - (*(const guint32 *)a < *(const guint32 *)b);
}

bool predicate_may_match(const Predicate *predicate, const RowChange *change, RowVersion version)
{
    EqualityCondition condition;

    if (predicate->relation != change->relation || !change->has_version[version])
        return false;
    for (guint32 cursor = 0; predicate_next_equality(predicate, &cursor, &condition);) {
        guint32 hash = row_change_get_value_hash(change, version, condition.column_number);

        if (hash != VALUE_HASH_UNKNOWN &&
            !bsearch(&hash, condition.value_hashes, condition.value_count, sizeof hash, compare_hashes))
            return false;
    }
    return true;
}

bool predicate_is_sensitive_to(const Predicate *predicate, const RowChange *change)
{
    return !(predicate->flags & READ_IGNORES_OTHER_COLUMNS) || change->changed_columns == G_MAXUINT64 ||
           predicate->columns == G_MAXUINT64 || change->changed_columns & predicate->columns;
}

/* Returns nullptr if the version has no image. */
static const void *get_image(const RowChange *change, RowVersion version, guint32 *size)
{
    const WritePayload *values = get_values(change);

    if (!values || values->image_sizes[version] == 0)
        return nullptr;
    *size = values->image_sizes[version];
    return values->data +
           (gsize)(change->has_version[VERSION_OLD] + change->has_version[VERSION_NEW]) *
               values->column_count +
           (version == VERSION_NEW ? (values->image_sizes[VERSION_OLD] + 3) / sizeof *values->data : 0);
}

bool row_change_hash_version(const RowChange *change, RowVersion version, guint64 *hash)
{
    guint32 size = 0;
    const char *image = get_image(change, version, &size);

    *hash = hash_bytes(0, image, size);
    return image != nullptr;
}

GBytes *predicate_build_match_request(const Predicate *predicate, PredicatePart part, const RowChange *change,
                                      RowVersion version)
{
    const ReadPayload *condition = get_condition(predicate);
    const guint8 *lock_condition = (const guint8 *)(condition->data + condition->condition_size);
    const guint8 *residual = lock_condition + condition->lock_condition_size;
    const guint8 *start = part == PREDICATE_RESIDUAL ? residual : lock_condition;
    const guint8 *end = part == PREDICATE_RESIDUAL ? (const guint8 *)predicate + predicate->size : residual;
    MatchRequest header = {.relation = predicate->relation};
    const guint8 *image = get_image(change, version, &header.image_size);

    if (start == end || !image)
        return nullptr;

    GByteArray *request = g_byte_array_new();

    g_byte_array_append(request, (const guint8 *)&header, sizeof header);
    g_byte_array_append(request, image, header.image_size);
    g_byte_array_append(request, start, end - start);
    return g_byte_array_free_to_bytes(request);
}

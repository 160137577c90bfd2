/* What a scan reads and what a write changes, as the server module describes them, and whether the two
 * overlap. */
#pragma once

#include <glib.h>

#include "module/observer_protocol.h"

/* A condition that every row which can affect a scan satisfies. It is one block of `size` bytes. */
typedef struct {
    guint64 id;            /* a hash of all other members */
    guint64 columns;       /* the mask of the columns that the scan uses */
    guint64 named_columns; /* of those that its query names, which may be fewer */
    guint32 size;
    guint32 relation;
    guint32 flags;               /* ReadFlag */
    alignas(8) guint8 payload[]; /* ReadPayload */
} Predicate;

/* The old and the new version of a written row. It is one block of `size` bytes. */
typedef struct {
    guint64 id;              /* a hash of all other members */
    guint64 changed_columns; /* all bits for an insertion, a deletion or a change of the row's key */
    guint32 size;
    guint32 relation;
    bool has_version[2];         /* indexed by RowVersion */
    alignas(8) guint8 payload[]; /* WritePayload; absent if the values are unknown */
} RowChange;

typedef enum : guint8 {
    VERSION_OLD,
    VERSION_NEW
} RowVersion;

/* `record` is a RECORD_READ with its payload. The caller frees the result with g_free(). */
[[nodiscard]] Predicate *predicate_new(const Record *record);

/* Returns a copy that neither the order of the rows nor an update of other columns affects. The caller frees
 * it with g_free(). */
[[nodiscard]] Predicate *predicate_copy_unordered(const Predicate *predicate);

/* `record` is a RECORD_WRITE with its payload. `is_key_update` says that the writer holds the row FOR UPDATE.
 * The caller frees the result with g_free(). */
[[nodiscard]] RowChange *row_change_new(const Record *record, bool is_key_update);

/* Returns the mask of the columns that the predicate's condition tests. */
guint64 predicate_get_condition_columns(const Predicate *predicate);

/* Returns the mask of those that it tests for particular values, as opposed to a range or a pattern. */
guint64 predicate_get_compared_columns(const Predicate *predicate);

/* A condition "column IN (values)". */
typedef struct {
    guint32 column_number;
    guint32 value_count;
    const guint32 *value_hashes; /* sorted */
} EqualityCondition;

/* Iterates over the equality conditions. Start with *cursor = 0. Returns false after the last. */
bool predicate_next_equality(const Predicate *predicate, guint32 *cursor, EqualityCondition *condition);

/* Returns VALUE_HASH_UNKNOWN if the value is not known. The version must exist. */
guint32 row_change_get_value_hash(const RowChange *change, RowVersion version, guint32 column_number);

/* Returns 0 if the values are not known. */
guint32 row_change_get_column_count(const RowChange *change);

/* Returns the mask of the columns whose values differ between the versions; all bits if that is unknown. */
guint64 row_change_get_modified_columns(const RowChange *change);

/* Returns false only if the version does not exist, or certainly fails one of the equality conditions. */
bool predicate_may_match(const Predicate *predicate, const RowChange *change, RowVersion version);

/* Returns false if the change leaves every column that the scan depends on as it was. */
bool predicate_is_sensitive_to(const Predicate *predicate, const RowChange *change);

/* Sets *hash from the exact values of a version that exists. Returns false if they are not known. */
bool row_change_hash_version(const RowChange *change, RowVersion version, guint64 *hash);

typedef enum : guint8 {
    PREDICATE_RESIDUAL,       /* what the equality conditions leave of the predicate */
    PREDICATE_LOCK_CONDITION, /* of READ_IS_RECHECKED */
} PredicatePart;

/* Returns the MatchRequest with which the server evaluates that part on the version, or nullptr if there is
 * nothing to evaluate. The caller owns it. */
[[nodiscard]] GBytes *predicate_build_match_request(const Predicate *predicate, PredicatePart part,
                                                    const RowChange *change, RowVersion version);

typedef enum : guint8 {
    MATCH_FAILS,
    MATCH_HOLDS,
    MATCH_UNKNOWN,
} MatchResult;

/* Evaluates a MatchRequest. */
typedef MatchResult MatchFunction(void *context, GBytes *request);

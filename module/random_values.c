/* Derives random numbers and UUIDs from the step's id, so that a schedule has the same ones in each run. */
#include "generated_values.h"

#include "catalog/pg_type.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

/* RANDOM_LOW and RANDOM_HIGH apply to only this many values of a step, so that a loop which calls random()
 * until it has a new value ends. */
constexpr uint64 MAX_EXTREME_VALUES = 4;

constexpr uint64 CORRELATED_BITS_MASK = UINT64_MAX << SHARED_BITS_SHIFT;

/* Two random texts of this many characters are equal often enough to matter. */
constexpr int MAX_SHORT_TEXT_LENGTH = 4;

static bool is_seeded_by_user;
static bool sorts_uuids;        /* in the current step */
static bool has_random_number;  /* likewise */
static bool has_random_bytes;   /* the actor has generated some in the current step */
static uint64 random_count;     /* in the current step */
static uint64 extreme_count;    /* likewise */
static uint64 correlated_count; /* in the current run */

void random_values_reset(void)
{
    is_seeded_by_user = false;
    correlated_count = 0;
}

void random_values_begin_step(void)
{
    random_count = extreme_count = 0;
    has_random_bytes = has_random_number = sorts_uuids = false;
}

/* Returns the bits of the actor's next random(). Their leading ones depend only on how many the actor has
 * generated, and for RANDOM_OPPOSITE on the parity of its index. */
static uint64 generate_correlated_bits(void)
{
    observer_synchronize();

    uint64 shared_bits = observer_hash(0, ++correlated_count);

    if (observer_memory->random_mode == RANDOM_OPPOSITE && observer_slot->actor % 2 == 1)
        shared_bits = ~shared_bits;
    if ((observer_memory->random_mode == RANDOM_LOW || observer_memory->random_mode == RANDOM_HIGH) &&
        ++extreme_count <= MAX_EXTREME_VALUES)
        shared_bits = observer_memory->random_mode == RANDOM_LOW ? 0 : UINT64_MAX;
    return supply_value(
        SOURCE_RANDOM, InvalidOid,
        (int64)((shared_bits & CORRELATED_BITS_MASK) |
                (observer_hash(observer_slot->step_id, ++random_count) & ~CORRELATED_BITS_MASK)));
}

static uint64 generate_key(void)
{
    observer_synchronize();
    return observer_hash(observer_slot->step_id, ++random_count);
}

static uint32 get_seed(void)
{
    return observer_memory->random_seeds.by_actor[observer_slot->actor];
}

/* All 64 bits are independent of those for another seed. */
static uint64 generate_random_bits(void)
{
    return supply_value(SOURCE_RANDOM, InvalidOid, (int64)observer_hash(generate_key(), get_seed()));
}

static uint64 generate_bits_for_key(uint64 key)
{
    observer_log((Record){.kind = RECORD_RANDOM_USED}, nullptr, 0);
    return observer_memory->random_mode == RANDOM_INDEPENDENT
               ? (uint64)supply_value(SOURCE_RANDOM, InvalidOid,
                                      (int64)observer_get_random_bits(key, get_seed()))
               : generate_correlated_bits();
}

/* Notes a random number that random_uses.c cannot track. */
static void log_untracked_number(bool is_short_text)
{
    observer_log((Record){.kind = RECORD_RANDOM_USED, .mode = is_short_text}, nullptr, 0);
    observer_memory->random_uses.has_untracked_numbers = true;
}

uint64 generate_number_bits(void)
{
    observer_memory->random_uses.has_untracked_numbers = true;
    return generate_bits_for_key(generate_key());
}

static Datum set_random_seed(FunctionCallInfo fcinfo, PGFunction original)
{
    observer_synchronize();
    is_seeded_by_user = true;
    note_session_state();
    return original(fcinfo);
}

static Datum generate_random_value(FunctionCallInfo fcinfo, PGFunction original)
{
    if (!is_seeded_by_user) {
        DirectFunctionCall1(setseed, Float8GetDatum(observer_get_fraction(generate_random_bits())));
        log_untracked_number(false);
        has_random_number = true;
    }
    return original(fcinfo);
}

/* Replaces random(), and random(min, max) for integers. */
static Datum generate_random_number(FunctionCallInfo fcinfo, PGFunction original)
{
    /* This also validates the arguments. */
    Datum result = original(fcinfo);

    observer_synchronize();
    if (is_seeded_by_user)
        return result;

    uint64 key = generate_key();
    uint64 bits = generate_bits_for_key(key);

    has_random_number = true;
    if (observer_memory->random_mode == RANDOM_EQUAL)
        bits &= CORRELATED_BITS_MASK;
    if (PG_NARGS() == 0) {
        track_random_draw(key, observer_get_fraction(bits), 0, 0);
        PG_RETURN_FLOAT8(observer_get_fraction(bits));
    }

    bool is_int4 = get_func_rettype(fcinfo->flinfo->fn_oid) == INT4OID;
    int128 minimum = is_int4 ? PG_GETARG_INT32(0) : PG_GETARG_INT64(0);
    uint128 count = (is_int4 ? PG_GETARG_INT32(1) : PG_GETARG_INT64(1)) - minimum + 1;

    track_random_draw(key, observer_get_fraction(bits), (double)minimum, (double)count);
    PG_RETURN_INT64((int64)(minimum + (int128)(count * bits >> 64)));
}

void generate_random_bytes(void *buffer, size_t size)
{
    uint64 bits = generate_random_bits();

    for (size_t offset = 0; offset < size; offset += sizeof bits) {
        memcpy((char *)buffer + offset, &bits, Min(sizeof bits, size - offset));
        bits = observer_hash(bits, 0);
    }
    if (sorts_uuids && !has_random_bytes)
        log_untracked_number(false);
    has_random_bytes = observer_memory->random_uses.has_tokens = true;
    /* These are the bytes from which a query would choose a number. Short tokens must still differ. */
    if (observer_memory->random_mode != RANDOM_INDEPENDENT && size > 0 && (size == 1 || size >= UUID_LEN)) {
        bits = generate_correlated_bits();
        ((uint8 *)buffer)[0] = ((uint8 *)buffer)[size - 1] = bits >> 56;
    }
}

static Datum derive_number(FunctionCallInfo fcinfo, PGFunction original)
{
    observer_synchronize();
    /* A hash join, or the module itself, calls a hash function without an expression. */
    if (has_random_bytes && fcinfo->flinfo && fcinfo->flinfo->fn_expr) {
        log_untracked_number(false);
        has_random_bytes = false;
    }
    return original(fcinfo);
}

static Datum slice_text(FunctionCallInfo fcinfo, PGFunction original)
{
    Datum result = original(fcinfo);

    observer_synchronize();
    if ((has_random_bytes || has_random_number) &&
        VARSIZE_ANY_EXHDR(DatumGetPointer(result)) <= MAX_SHORT_TEXT_LENGTH) {
        log_untracked_number(has_random_number);
        has_random_bytes = has_random_number = false;
    }
    return result;
}

/* A sort calls this before it reads its first row. */
static Datum prepare_uuid_sort(FunctionCallInfo fcinfo, PGFunction original)
{
    observer_synchronize();
    sorts_uuids = true;
    return original(fcinfo);
}

void set_uuid_version(uint8 *uuid, uint8 version)
{
    uuid[6] = version << 4 | (uuid[6] & 0x0F);
    uuid[8] = 0x80 | (uuid[8] & 0x3F);
}

static Datum generate_uuid(FunctionCallInfo fcinfo, PGFunction original)
{
    pg_uuid_t *uuid = DatumGetUUIDP(original(fcinfo));
    uint8 version = uuid->data[6] >> 4;

    generate_random_bytes(uuid->data, UUID_LEN);
    set_uuid_version(uuid->data, version);
    PG_RETURN_UUID_P(uuid);
}

/* Version 7 begins with 48 bits of Unix milliseconds, 4 of the version and 12 of the fraction. */
static Datum generate_time_ordered_uuid(FunctionCallInfo fcinfo, PGFunction original)
{
    pg_uuid_t *uuid = DatumGetUUIDP(generate_uuid(fcinfo, original));
    Datum time = TimestampTzGetDatum(read_clock());

    if (PG_NARGS() > 0)
        time = DirectFunctionCall2(timestamptz_pl_interval, time, PG_GETARG_DATUM(0));

    uint64 unix_us =
        DatumGetTimestampTz(time) + (int64)(POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY;
    uint64 prefix = pg_hton64(unix_us / 1000 << 16 | 0x7000 | unix_us % 1000 * 4096 / 1000);

    memcpy(uuid->data, &prefix, sizeof prefix);
    PG_RETURN_UUID_P(uuid);
}

#define RANDOM_BUILTINS(X)                                                                                   \
    X(setseed, set_random_seed)                                                                              \
    X(drandom, generate_random_number)                                                                       \
    X(drandom_normal, generate_random_value)                                                                 \
    X(int4random, generate_random_number)                                                                    \
    X(int8random, generate_random_number)                                                                    \
    X(numeric_random, generate_random_value)                                                                 \
    X(array_shuffle, generate_random_value)                                                                  \
    X(array_sample, generate_random_value)                                                                   \
    X(byteaGetByte, derive_number)                                                                           \
    X(hashtext, derive_number)                                                                               \
    X(hashtextextended, derive_number)                                                                       \
    X(uuid_hash_extended, derive_number)                                                                     \
    X(uuid_hash, derive_number)                                                                              \
    X(text_left, slice_text)                                                                                 \
    X(text_right, slice_text)                                                                                \
    X(text_substr, slice_text)                                                                               \
    X(uuid_sortsupport, prepare_uuid_sort)                                                                   \
    X(gen_random_uuid, generate_uuid)                                                                        \
    X(uuidv7, generate_time_ordered_uuid)                                                                    \
    X(uuidv7_interval, generate_time_ordered_uuid)

RANDOM_BUILTINS(DEFINE_REPLACEMENT)

void random_values_init(void)
{
    static const BuiltinPatch patches[] = {RANDOM_BUILTINS(LIST_REPLACEMENT)};

    patch_builtins(patches, lengthof(patches));
}

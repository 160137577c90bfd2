/* Makes the random values of pgcrypto and uuid-ossp repeatable, by replacing the functions that their
 * libraries import. A ciphertext is then compared exactly, and so shows which key and plaintext it has. */
#include "generated_values.h"

#include <dlfcn.h>

#include "port/pg_bswap.h"
#include "utils/fmgroids.h"
#include "utils/fmgrtab.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

/* The microseconds from 1582-10-15, where the time of a version 1 UUID starts, to 2000-01-01. */
constexpr int64 UUID_EPOCH_OFFSET_US = 152'384 * USECS_PER_DAY;

typedef void UuidGenerator(uint8 *uuid);

static void *uuid_library;

static bool generate_strong_random_bytes(void *buffer, size_t size)
{
    if (!is_observing())
        return pg_strong_random(buffer, size);
    generate_random_bytes(buffer, size);
    return true;
}

/* An encrypted PGP message contains its time of creation, which no SQL function returns. */
static time_t get_message_time([[maybe_unused]] time_t *result)
{
    return 0;
}

static void generate_random_uuid(uint8 *uuid)
{
    if (!is_observing()) {
        ((UuidGenerator *)dlsym(uuid_library, "uuid_generate_random"))(uuid);
        return;
    }
    generate_random_bytes(uuid, UUID_LEN);
    set_uuid_version(uuid, 4);
}

/* Version 1 begins with the low 32, the middle 16 and the high 12 bits of a time in units of 100 ns. */
static void generate_time_uuid(uint8 *uuid)
{
    if (!is_observing()) {
        ((UuidGenerator *)dlsym(uuid_library, "uuid_generate_time"))(uuid);
        return;
    }

    uint64 time = (uint64)(read_clock() + UUID_EPOCH_OFFSET_US) * 10;
    uint64 prefix = pg_hton64(time << 32 | (time >> 32 & 0xFFFF) << 16 | time >> 48);

    generate_random_bytes(uuid, UUID_LEN);
    memcpy(uuid, &prefix, sizeof prefix);
    set_uuid_version(uuid, 1);
}

bool is_generator_library(const char *path)
{
    return strstr(path, "pgcrypto") || strstr(path, "uuid-ossp");
}

void replace_generator_imports(void *handle, const char *path)
{
    if (!is_generator_library(path))
        return;
    if (strstr(path, "uuid-ossp"))
        uuid_library = handle;
    replace_import(handle, "pg_strong_random", (void *)generate_strong_random_bytes);
    replace_import(handle, "gen_random_uuid",
                   (void *)fmgr_builtins[fmgr_builtin_oid_index[F_GEN_RANDOM_UUID]].func);
    replace_import(handle, "time", (void *)get_message_time);
    replace_import(handle, "uuid_generate_random", (void *)generate_random_uuid);
    replace_import(handle, "uuid_generate_time", (void *)generate_time_uuid);
}

/* The needles are distributed over eight buckets. For each of a needle's first bytes, a table maps a byte
 * to the bit set of buckets that allow it at that index. Where the bit sets of consecutive bytes intersect,
 * that bucket's needles are compared. With AVX2 the tables are indexed by nibble, and 32 positions are tested
 * at once. */
#include "command/logs/parse/prefilter.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

constexpr int PREFIX_LENGTH = 4;
constexpr int BUCKET_COUNT = 8;
constexpr int ASCII_BUCKET_COUNT = 6;

struct Prefilter {
    guint8 by_byte[PREFIX_LENGTH][256];
    guint8 by_low_nibble[PREFIX_LENGTH][16], by_high_nibble[PREFIX_LENGTH][16];
    GPtrArray *needles[BUCKET_COUNT];
};

static void allow_byte(Prefilter *prefilter, int index, int byte, int bucket)
{
    prefilter->by_byte[index][byte] |= 1 << bucket;
    prefilter->by_low_nibble[index][byte & 15] |= 1 << bucket;
    prefilter->by_high_nibble[index][byte >> 4] |= 1 << bucket;
}

Prefilter *prefilter_new(const char *const *needles)
{
    Prefilter *prefilter = g_new0(Prefilter, 1);

    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        prefilter->needles[bucket] = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; needles[i]; i++) {
        const guchar *needle = (const guchar *)needles[i];
        int length = (int)strlen(needles[i]);

        g_assert(length > 0);

        /* In a shared bucket, the nibbles of ASCII and non-ASCII bytes would combine to match common
         * letters. */
        int bucket = *needle < 0x80 ? i % ASCII_BUCKET_COUNT
                                    : ASCII_BUCKET_COUNT + i % (BUCKET_COUNT - ASCII_BUCKET_COUNT);

        g_ptr_array_add(prefilter->needles[bucket], g_strdup(needles[i]));
        for (int index = 0; index < MIN(length, PREFIX_LENGTH); index++)
            allow_byte(prefilter, index, needle[index], bucket);
        for (int index = length; index < PREFIX_LENGTH; index++) {
            for (int byte = 0; byte < 256; byte++)
                allow_byte(prefilter, index, byte, bucket);
        }
    }
    return prefilter;
}

void prefilter_free(Prefilter *prefilter)
{
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        g_ptr_array_unref(prefilter->needles[bucket]);
    g_free(prefilter);
}

static bool starts_with_needle(const Prefilter *prefilter, Slice text)
{
    unsigned buckets = 0xff;

    for (size_t index = 0; index < MIN(PREFIX_LENGTH, slice_length(text)) && buckets; index++)
        buckets &= prefilter->by_byte[index][(guchar)text.start[index]];
    for (; buckets; buckets &= buckets - 1) {
        const GPtrArray *needles = prefilter->needles[__builtin_ctz(buckets)];

        for (guint i = 0; i < needles->len; i++) {
            if (slice_starts_with(text, needles->pdata[i]))
                return true;
        }
    }
    return false;
}

#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2")))

AVX2 static inline __m256i load_table(const guint8 *table)
{
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
}

AVX2 static inline __m256i match_buckets(const char *cursor, __m256i by_low_nibble, __m256i by_high_nibble)
{
    __m256i bytes = _mm256_loadu_si256((const __m256i *)cursor), nibble_mask = _mm256_set1_epi8(15);

    return _mm256_shuffle_epi8(by_low_nibble, bytes & nibble_mask) &
           _mm256_shuffle_epi8(by_high_nibble, _mm256_srli_epi16(bytes, 4) & nibble_mask);
}

/* Advances `text` to the first needle, or to a remainder shorter than one vector, which the caller
 * searches. */
AVX2 static void skip_with_avx2(const Prefilter *prefilter, Slice *text)
{
    __m256i low[PREFIX_LENGTH], high[PREFIX_LENGTH];
    const char *cursor = text->start;

    for (int index = 0; index < PREFIX_LENGTH; index++) {
        low[index] = load_table(prefilter->by_low_nibble[index]);
        high[index] = load_table(prefilter->by_high_nibble[index]);
    }
    for (; text->end - cursor >= 32 + PREFIX_LENGTH; cursor += 32) {
        __m256i buckets =
            match_buckets(cursor, low[0], high[0]) & match_buckets(cursor + 1, low[1], high[1]) &
            match_buckets(cursor + 2, low[2], high[2]) & match_buckets(cursor + 3, low[3], high[3]);
        guint32 candidates =
            ~(guint32)_mm256_movemask_epi8(_mm256_cmpeq_epi8(buckets, _mm256_setzero_si256()));

        for (; G_UNLIKELY(candidates); candidates &= candidates - 1) {
            text->start = cursor + __builtin_ctz(candidates);
            if (starts_with_needle(prefilter, *text))
                return;
        }
    }
    text->start = cursor;
}

/* Counts in whole vectors, and advances `text` to the remainder, which the caller counts. */
AVX2 static guint64 count_with_avx2(Slice *text, char byte)
{
    __m256i pattern = _mm256_set1_epi8(byte);
    const char *cursor = text->start;
    guint64 count = 0;

    for (; text->end - cursor >= 32; cursor += 32) {
        __m256i equal = _mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *)cursor), pattern);

        count += __builtin_popcount((guint32)_mm256_movemask_epi8(equal));
    }
    text->start = cursor;
    return count;
}
#endif

const char *prefilter_find(const Prefilter *prefilter, Slice text)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        skip_with_avx2(prefilter, &text);
#endif
    for (; text.start < text.end; text.start++) {
        const guchar *cursor = (const guchar *)text.start;
        bool is_candidate =
            slice_length(text) < 3 || (prefilter->by_byte[0][cursor[0]] & prefilter->by_byte[1][cursor[1]] &
                                       prefilter->by_byte[2][cursor[2]]);

        if (is_candidate && starts_with_needle(prefilter, text))
            return text.start;
    }
    return nullptr;
}

guint64 prefilter_count_byte(Slice text, char byte)
{
    guint64 count = 0;

#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        count = count_with_avx2(&text, byte);
#endif
    for (; (text.start = slice_find_byte(text, byte)); text.start++)
        count++;
    return count;
}

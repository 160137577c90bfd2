/* Non-cryptographic 64-bit hashes. Callers treat equal hashes as equal values. */
#pragma once

#include <glib.h>
#include <string.h>

/* Combines `seed` with `value`. The result depends on their order. */
static inline guint64 hash_mix(guint64 seed, guint64 value)
{
    guint64 mixed = seed * 0x9e3779b97f4a7c15U + value + 0x632be59bd9b4e019U;

    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31);
}

static inline guint64 hash_bytes(guint64 seed, const char *bytes, gsize length)
{
    guint64 hash = 0xcbf29ce484222325U;

    for (gsize i = 0; i < length; i++)
        hash = (hash ^ (guchar)bytes[i]) * 0x100000001b3U;
    return hash_mix(seed, hash);
}

/* `text` may be nullptr, which hashes differently from the empty string. */
static inline guint64 hash_text(guint64 seed, const char *text)
{
    return text ? hash_bytes(seed, text, strlen(text)) : hash_mix(seed, 0);
}

/* Converts a hash to a key for a GHashTable that uses direct equality. */
#define HASH_KEY(digest) GSIZE_TO_POINTER(digest)
static_assert(sizeof(gpointer) == sizeof(guint64));

#include "scenario/source_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "scenario/source_location.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

static bool set_binary_file_error(const GString *text, const char *nul, SourceLocation location,
                                  GError **error)
{
    if (g_str_has_prefix(text->str, "PGDMP"))
        return error_set_at_location(error, location,
                                     "turn it into SQL with: pg_restore --file=dump.sql FILE",
                                     "this is a pg_dump archive, not SQL");
    if (g_str_has_prefix(text->str, "\x1f\x8b"))
        return error_set_at_location(error, location, "decompress it with gunzip", "this file is compressed");
    if (g_str_has_prefix(text->str, "\xff\xfe") || g_str_has_prefix(text->str, "\xfe\xff"))
        return error_set_at_location(error, location, "save it as UTF-8", "this file is in UTF-16");
    location.line = 1;
    return error_set_at_location(error, source_location_advance(location, text->str, nul),
                                 "if the file is in UTF-16, save it as UTF-8; otherwise remove the byte",
                                 "there is a NUL byte, so this is not UTF-8 text");
}

/* The first line determines the file's line ending. In a file with plain newlines a carriage return is data,
 * as in a string that pg_dump wrote. */
static void normalize_line_endings(char *text)
{
    char *destination = text + strcspn(text, "\r\n");

    if (*destination != '\r')
        return;

    bool has_bare_carriage_returns = !strchr(destination, '\n');

    for (const char *source = destination; *source; source++) {
        if (*source != '\r' || source[1] != '\n')
            *destination++ = *source == '\r' && has_bare_carriage_returns ? '\n' : *source;
    }
    *destination = '\0';
}

/* Reads in chunks, so that a pipe works and an endless one is rejected. */
static bool read_text(const char *path, GString *text, GError **error)
{
    SourceLocation location = {path, 0};
    g_autoptr(FILE) stream = fopen(path, "rbe");
    char chunk[65536];

    for (size_t length; stream && (length = fread(chunk, 1, sizeof chunk, stream)) > 0;) {
        g_string_append_len(text, chunk, (gssize)length);

        const char *nul = memchr(text->str + text->len - length, '\0', length);

        if (nul)
            return set_binary_file_error(text, nul, location, error);
        if (text->len > SOURCE_FILE_MAX_BYTES)
            return error_set_at_location(error, location, "keep only the rows that the actors touch",
                                         "the file is larger than 1 GB");
    }
    if (stream && !ferror(stream))
        return true;
    if (errno == EISDIR)
        return error_set_at_location(error, location, "name the files in it, as in DIRECTORY/*.sql",
                                     "this is a directory");
    return error_set_at_location(error, location, "check the file's name and permissions", "%s",
                                 g_strerror(errno));
}

char *source_file_read(const char *path, GError **error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    g_autoptr(GString) text = g_string_new(nullptr);

    if (!read_text(path, text, error))
        return nullptr;
    if (g_str_has_prefix(text->str, byte_order_mark))
        g_string_erase(text, 0, sizeof byte_order_mark - 1);
    normalize_line_endings(text->str);
    return g_string_free(g_steal_pointer(&text), FALSE);
}

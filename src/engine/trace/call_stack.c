#include "engine/trace/call_stack.h"

#include <string.h>

#include "base/text.h"

constexpr int FIELDS_PER_FRAME = 3;
constexpr int MAX_FIELD_COLUMNS = 200;

static const char *intern_printable(const char *text)
{
    g_autofree char *printable_text = text_to_single_line(text, MAX_FIELD_COLUMNS);

    return g_intern_string(printable_text);
}

static CallStack *parse_stack(const char *fields, gsize size)
{
    g_autoptr(GPtrArray) strings = g_ptr_array_new();
    g_autofree char *directory = g_file_read_link("/proc/self/cwd", nullptr); /* without symbolic links */
    g_autofree char *prefix = g_build_filename(directory ? directory : "/", "/", nullptr);

    for (const char *end; (end = memchr(fields, '\0', size)); fields = end + 1) {
        g_ptr_array_add(strings, (char *)fields);
        size -= end + 1 - fields;
    }

    int frame_count = (int)strings->len / FIELDS_PER_FRAME;
    CallStack *stack = frame_count ? g_malloc(sizeof *stack + frame_count * sizeof(SourceFrame)) : nullptr;

    for (int i = 0; i < frame_count; i++) {
        char **frame = (char **)&strings->pdata[i * FIELDS_PER_FRAME];
        gint64 line = g_ascii_strtoll(frame[1], nullptr, 10);

        stack->frame_count = frame_count;
        stack->frames[i] = (SourceFrame){
            intern_printable(frame[0] + (g_str_has_prefix(frame[0], prefix) ? strlen(prefix) : 0)),
            (int)CLAMP(line, 0, G_MAXINT), intern_printable(frame[2])};
    }
    return stack;
}

const CallStack *call_stack_intern(const char *fields, gsize size)
{
    static GMutex mutex;
    static GHashTable *stacks; /* GBytes -> CallStack */
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
    g_autoptr(GBytes) key = g_bytes_new(fields, size);

    if (!stacks)
        stacks = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, nullptr);

    gpointer stack = nullptr;

    if (!g_hash_table_lookup_extended(stacks, key, nullptr, &stack)) {
        stack = parse_stack(fields, size);
        g_hash_table_insert(stacks, g_steal_pointer(&key), stack);
    }
    return stack;
}

bool source_frame_equal(const SourceFrame *frame, const SourceFrame *other)
{
    return frame->file == other->file && frame->line == other->line && frame->function == other->function;
}

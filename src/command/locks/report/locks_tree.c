#include "command/locks/report/locks_tree.h"

#include "base/text.h"
#include "command/locks/analysis/backend_groups.h"
#include "command/locks/report/locks_format.h"

constexpr int MAX_SIBLINGS = 10;
constexpr int MAX_DEPTH = 12;
constexpr int MIN_TEXT_COLUMNS = 28;

typedef struct {
    GString *out;
    const LockAnalysis *analysis;
    const LocksLayout *layout;
} TreeWriter;

static void append_line(const TreeWriter *writer, const char *prefix, TextStyle style, const char *text)
{
    bool use_color = writer->layout->text.use_color;

    text_append_styled(writer->out, use_color && *prefix, STYLE_DIM, prefix);
    text_append_styled(writer->out, use_color && style, style, text);
    g_string_append_c(writer->out, '\n');
}

static int get_available_columns(const TreeWriter *writer, const char *prefix)
{
    return MAX(writer->layout->text.columns - text_get_width(prefix), MIN_TEXT_COLUMNS);
}

static void append_wrapped(const TreeWriter *writer, const char *first_prefix, const char *prefix,
                           TextStyle style, const char *text)
{
    g_autoptr(GString) wrapped = g_string_new(nullptr);

    cycle_text_append_paragraph(wrapped, "", text,
                                &(TextLayout){.columns = get_available_columns(writer, prefix)});

    g_auto(GStrv) lines = g_strsplit(g_strchomp(wrapped->str), "\n", -1);

    for (int i = 0; lines[i]; i++)
        append_line(writer, i ? prefix : first_prefix, style, lines[i]);
}

static void append_query(const TreeWriter *writer, const char *prefix, const GPtrArray *group)
{
    const Backend *backend = ((BlockingTreeNode *)group->pdata[0])->backend;
    g_autofree char *query = backend_group_format_query(group, lock_analysis_shows_values(writer->analysis));
    g_autoptr(GString) text = g_string_new(nullptr);

    if (group->len > 1)
        g_string_append_printf(text, "%ux ", group->len);
    if (query && backend->state && g_str_has_prefix(backend->state, "idle"))
        g_string_append(text, "last ran: ");
    g_string_append(text, query ? query : backend->is_activity_hidden ? "(query hidden)" : "");

    g_autofree char *line = text_to_single_line(
        text->str, writer->layout->show_full_queries ? 0 : get_available_columns(writer, prefix));

    if (*line)
        append_line(writer, prefix, 0, line);
}

static int count_descendants(const BlockingTreeNode *node)
{
    int count = 0;

    for (guint i = 0; node->children && i < node->children->len; i++)
        count += 1 + count_descendants(node->children->pdata[i]);
    return count;
}

static void append_siblings(const TreeWriter *writer, const GPtrArray *nodes, const char *prefix);

static void append_group(const TreeWriter *writer, const GPtrArray *group, const char *prefix, bool is_last)
{
    const BlockingTreeNode *node = group->pdata[0];
    g_autofree char *branch_prefix = g_strconcat(prefix, node->parent ? "+- " : "", nullptr);
    g_autofree char *child_prefix = g_strconcat(prefix,
                                                !node->parent ? ""
                                                : is_last     ? "   "
                                                              : "|  ",
                                                nullptr);
    g_autofree char *continuation_prefix = g_strconcat(child_prefix, node->children ? "|  " : "   ", nullptr);
    g_autofree char *description = locks_format_backends(writer->analysis, group);
    g_autofree char *lock = locks_format_lock(writer->analysis, group);

    if (writer->layout->anchors)
        g_array_append_vals(writer->layout->anchors, &(TreeAnchor){writer->out->len, node, group->len}, 1);
    append_wrapped(writer, branch_prefix, continuation_prefix, node->parent ? STYLE_BOLD : STYLE_RED,
                   description);
    append_query(writer, continuation_prefix, group);
    append_wrapped(writer, continuation_prefix, continuation_prefix, STYLE_YELLOW, lock);
    if (!node->children)
        return;
    if (node->depth < MAX_DEPTH) {
        append_siblings(writer, node->children, child_prefix);
    } else if (writer->layout->is_expanded) {
        append_siblings(writer, node->children, prefix); /* no further indent: a chain may be very long */
    } else {
        g_autofree char *summary = g_strdup_printf("+- and %d more behind it", count_descendants(node));

        append_line(writer, child_prefix, STYLE_DIM, summary);
    }
}

/* Groups that block others come first, then larger groups. */
static int compare_groups(gconstpointer a, gconstpointer b)
{
    const GPtrArray *x = *(GPtrArray *const *)a;
    const GPtrArray *y = *(GPtrArray *const *)b;
    int by_children = (((BlockingTreeNode *)y->pdata[0])->children != nullptr) -
                      (((BlockingTreeNode *)x->pdata[0])->children != nullptr);

    return by_children ? by_children : (int)y->len - (int)x->len;
}

static void append_siblings(const TreeWriter *writer, const GPtrArray *nodes, const char *prefix)
{
    bool is_expanded = writer->layout->is_expanded;
    g_autoptr(GPtrArray) groups = backend_groups_build(nodes, is_expanded);
    guint shown_count = is_expanded || groups->len <= MAX_SIBLINGS + 1 ? groups->len : MAX_SIBLINGS;
    bool is_top_level = !((BlockingTreeNode *)nodes->pdata[0])->parent;
    int omitted_count = 0;

    g_ptr_array_sort(groups, compare_groups);
    for (guint i = 0; i < groups->len; i++) {
        const GPtrArray *group = groups->pdata[i];

        if (i < shown_count)
            append_group(writer, group, prefix, i + 1 == groups->len);
        else
            omitted_count += group->len + count_descendants(group->pdata[0]);
    }
    if (omitted_count) {
        g_autofree char *summary =
            g_strdup_printf("%sand %d more (--all lists them)", is_top_level ? "" : "+- ", omitted_count);

        append_line(writer, prefix, STYLE_DIM, summary);
    }
}

void locks_tree_append(GString *out, const LockAnalysis *analysis, const GPtrArray *nodes,
                       const LocksLayout *layout)
{
    if (nodes->len)
        append_siblings(&(TreeWriter){out, analysis, layout}, nodes, "");
}

/* Draws a blocking tree as text. */
#pragma once

#include "command/locks/analysis/lock_analysis.h"
#include "render/cycle_text.h"

/* The position of an entry in the text, which lets --watch select it. */
typedef struct {
    gsize offset;
    const BlockingTreeNode *node; /* the first member of the entry's backend group */
    guint count;                  /* of backends in that group */
} TreeAnchor;

typedef struct {
    TextLayout text;
    bool is_expanded;       /* list every backend separately and omit none */
    bool show_full_queries; /* do not truncate queries to the line width */
    GArray *anchors;        /* TreeAnchor; filled unless it is nullptr */
} LocksLayout;

/* Appends `nodes`, which are roots or the members of a cycle, and their descendants. */
void locks_tree_append(GString *out, const LockAnalysis *analysis, const GPtrArray *nodes,
                       const LocksLayout *layout);

/* Renders a deadlock as text. `cycle` is defined in waitgraph/cause.h. */
#pragma once

#include "waitgraph/advice.h"

typedef struct {
    bool use_color;
    int columns; /* terminal width; longer statements are truncated, and paragraphs are wrapped */
    int indent;
} TextLayout;

/* Appends each wait of `cycle`: the waiter, the lock, its holder and the statement that acquired it. */
void cycle_text_append(GString *out, const GPtrArray *cycle, const TextLayout *layout);

/* Appends the explanation, then "Fix:" and its SQL. */
void cycle_text_append_advice(GString *out, const Advice *advice, const TextLayout *layout);

/* Appends the lines of a fix's `sql`, which may be nullptr, indented further than a paragraph. */
void cycle_text_append_example(GString *out, const char *sql, const TextLayout *layout);

/* Appends `text`, wrapped at spaces, with a hanging indent under `label` (such as "Fix: ", or ""). */
void cycle_text_append_paragraph(GString *out, const char *label, const char *text, const TextLayout *layout);

/* Appends one line: `prefix` (the drawing of the cycle, or ""), `description`, and optionally `statement` and
 * `location`. If the line is too long, `statement` is truncated. */
void cycle_text_append_line(GString *out, const TextLayout *layout, const char *prefix,
                            const char *description, const char *statement, const char *location);

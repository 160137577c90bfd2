/* Infers from a statement's text which rows it expects to find. This is a heuristic: it reads comparisons of
 * a column with constants, and ignores every other condition. */
#pragma once

#include <glib.h>

typedef enum : guint8 {
    COMPARISON_LESS = 1,
    COMPARISON_EQUAL = 2,
    COMPARISON_GREATER = 4,
    COMPARISON_ANY = 7, /* IS NOT NULL */
} Comparison;

/* One comparison in a condition, such as "id = 1", or one value of an INSERT. */
typedef struct {
    const char
        *column; /* "" for the primary key; nullptr for the next column of an INSERT without a column list */
    guint8 allowed;    /* the Comparison bits that the column may have with `value`; 0 for IS NULL */
    const char *value; /* nullptr if it is the current time, or not a constant */
} ColumnTest;

typedef enum : guint8 {
    ROW_ONE,    /* the statement updates or locks one such row */
    ROW_DELETE, /* it deletes one such row */
    ROW_MANY,   /* it locks several such rows */
    ROW_GUESS,  /* see row_conditions_add_guesses() */
    ROW_INSERT, /* it inserts the row, so only the rows that it references must exist */
    ROW_UPSERT, /* the same, with ON CONFLICT */
    ROW_READ,   /* the statement does not lock it, so it need not exist */
} RowPurpose;

typedef struct {
    const char *table; /* as SQL */
    RowPurpose purpose;
    int actor;
    GArray *tests; /* ColumnTest */
} RowCondition;

typedef struct {
    GArray *conditions; /* RowCondition; further ones are dropped once there are a few hundred */
    GStringChunk *strings;
} RowConditions;

/* The caller must call row_conditions_clear(). */
[[nodiscard]] RowConditions row_conditions_new(void);
void row_conditions_clear(RowConditions *rows);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RowConditions, row_conditions_clear)

/* Adds the rows that `sql`, one statement of the actor with the number `actor`, reads, locks or inserts. */
void row_conditions_add_statement(RowConditions *rows, const char *sql, int actor);

/* Adds a ROW_GUESS of `table` for each constant in `sql`, as its primary key. This is for a table whose rows
 * the text does not select, as when a function or trigger locks them. */
void row_conditions_add_guesses(RowConditions *rows, const char *sql, const char *table);

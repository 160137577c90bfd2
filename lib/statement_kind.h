/* Classifies a statement by its leading keywords. */
#pragma once

#include <stdint.h>

typedef enum : uint8_t {
    KIND_OTHER,
    KIND_WRITE, /* likely to make the server assign a transaction id */
    KIND_SAVEPOINT,
    KIND_RELEASE,
    KIND_ROLLBACK_TO,
    KIND_END, /* ends the transaction */
    KIND_COPY,
} StatementKind;

typedef struct {
    StatementKind kind;
    char savepoint[64]; /* the name, case-folded and truncated as the server does; else empty */
} StatementClass;

StatementClass pgt_classify_statement(const char *sql);

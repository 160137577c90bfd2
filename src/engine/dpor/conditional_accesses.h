/* Holds each conditional LateAccess until some run has met its condition. See README.md. */
#pragma once

#include "engine/trace/event.h"

typedef struct ConditionalAccesses ConditionalAccesses;

[[nodiscard]] ConditionalAccesses *conditional_accesses_new(void);
void conditional_accesses_free(ConditionalAccesses *accesses);

/* `access` is valid only during the call. */
typedef void LateAccessHandler(void *context, const LateAccess *access);

/* Calls `handle` for each late access of `sequence` that applies, and for each of an earlier sequence whose
 * condition this one is the first to meet. */
void conditional_accesses_add_run(ConditionalAccesses *accesses, const EventSequence *sequence,
                                  LateAccessHandler *handle, void *context);

/* Finds the innermost function from which several statements come. */
#pragma once

#include "engine/trace/call_stack.h"

/* Starts zeroed. */
typedef struct {
    const CallStack *stack; /* the first one that was added */
    int depth;              /* the number of its outer frames whose functions all stacks have */
} CommonFrame;

/* `stack` may be nullptr, and is then ignored. */
void common_frame_add(CommonFrame *common, const CallStack *stack);

/* Excludes the innermost frame. Call it if one stack sent different statements: that frame is a wrapper. */
void common_frame_skip_helper(CommonFrame *common);

/* Returns nullptr if no stack was added. */
const SourceFrame *common_frame_get(const CommonFrame *common);

/* Returns a hash of that function and of its callers. */
guint64 common_frame_hash(const CommonFrame *common);

/* Returns true for a function whose name, such as "<anonymous>", does not identify it in its file. */
bool source_frame_is_anonymous(const SourceFrame *frame);

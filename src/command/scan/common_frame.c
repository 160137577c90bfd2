#include "command/scan/common_frame.h"

#include "base/hash.h"

static const SourceFrame *get_outer_frame(const CallStack *stack, int index)
{
    return &stack->frames[stack->frame_count - 1 - index];
}

void common_frame_add(CommonFrame *common, const CallStack *stack)
{
    if (!stack)
        return;
    if (!common->stack)
        *common = (CommonFrame){stack, stack->frame_count};

    int depth = 0;

    while (depth < MIN(common->depth, stack->frame_count)) {
        const SourceFrame *frame = get_outer_frame(common->stack, depth);
        const SourceFrame *other = get_outer_frame(stack, depth);

        if (frame->file != other->file || frame->function != other->function)
            break;
        depth++;
        /* Two calls of one helper are not one execution of it. */
        if (frame->line != other->line)
            break;
    }
    common->depth = MAX(depth, 1);
}

void common_frame_skip_helper(CommonFrame *common)
{
    common->depth = MAX(MIN(common->depth, common->stack->frame_count - 1), 1);
}

bool source_frame_is_anonymous(const SourceFrame *frame)
{
    return frame->function[0] == '<';
}

const SourceFrame *common_frame_get(const CommonFrame *common)
{
    if (!common->stack)
        return nullptr;

    const SourceFrame *frame = get_outer_frame(common->stack, common->depth - 1);

    /* A transaction's callback has the name of the function that contains it. */
    for (int index = common->depth - 1;
         index >= 0 && get_outer_frame(common->stack, index)->file == frame->file; index--) {
        if (!source_frame_is_anonymous(get_outer_frame(common->stack, index)))
            return get_outer_frame(common->stack, index);
    }
    return frame;
}

guint64 common_frame_hash(const CommonFrame *common)
{
    const SourceFrame *innermost = common_frame_get(common);
    guint64 hash = 0;

    for (const SourceFrame *frame = innermost; frame && frame <= get_outer_frame(common->stack, 0); frame++)
        hash = hash_mix(hash_text(hash_text(hash, frame->file), frame->function),
                        source_frame_is_anonymous(frame) ? frame->line : 0);
    return hash;
}
